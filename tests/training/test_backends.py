"""The CPU, cuDNN and XLA backends train the same model. Without a GPU, Keras runs cuDNN's layers with its own loop."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

from mmn_tf.config import BilstmConfig, MmnConfig, MpcmConfig, TrainingConfig
from mmn_tf.ops import static_rnn
from mmn_tf.ops.backend import Backend, get_backend
from mmn_tf.training.trainer import read_results
from tests.training.helpers import create_trainer

# SGD, since Adam would scale the rounding error of a zero gradient up to a whole step.
SCHEDULE = {"optimizer": "sgd", "learning_rate": 0.05, "warmup_steps": 2, "decay": "cosine", "batch_size": 5}
MMN_OPTIONS = {"practice_steps": 2, "excerpt_epochs": 1, "word_dropout": 0.2, "weight_average": 0.5}
MPCM_OPTIONS = {"adversarial_norm": 0.2, "consistency_weight": 1, "single_pass_epochs": 1, "weight_decay": 0.1}


@pytest.fixture(autouse=True)
def shorten_compilation(monkeypatch):
    monkeypatch.setattr(static_rnn, "_UNROLL_COUNT", 2)
    monkeypatch.setattr("mmn_tf.ops.shape_policy._MIN_BUCKET_SAVING", 1)  # One bucket.


def run_steps(trainer, step_count):
    """Returns each step's result, and the change of the weights in the first step and in all."""
    initial, steps = trainer.optimizer.vector.numpy(), trainer.enqueue_steps(0)
    results, first_update = [next(steps)], trainer.optimizer.vector.numpy() - initial
    results += itertools.islice(steps, step_count - 1)
    return np.array(read_results(results)), first_update, trainer.optimizer.average.numpy() - initial


@pytest.mark.parametrize(
    ("model_config", "options", "replica_count"),
    [
        (MmnConfig(units=3, eam2=False), MMN_OPTIONS, 1),
        (MpcmConfig(units=12, perspectives=2), MPCM_OPTIONS, 1),  # With fewer units, the cosines are ill-conditioned.
        (BilstmConfig(units=3, dropout=0.2), MPCM_OPTIONS, 2),
    ],
    ids=["mmn", "mpcm", "two_replicas"],
)
def test_backends_agree_on_losses_gradients_and_ten_updates_with_dropout(model_config, options, replica_count):
    config = TrainingConfig(**SCHEDULE, epochs=5, **options)
    expected, *others = (
        run_steps(create_trainer(model_config, config, replica_count, backend=backend), 10) for backend in Backend
    )
    assert np.abs(expected[-1]).max() > 0.003
    for actual in others:
        for actual_part, expected_part in zip(actual, expected, strict=True):
            np.testing.assert_allclose(actual_part, expected_part, rtol=1e-4, atol=1e-5)


def test_xla_in_bfloat16_approximates_float32():
    model_config, config = MpcmConfig(units=12, perspectives=2, characters=False), TrainingConfig(**SCHEDULE)
    *_, expected = run_steps(create_trainer(model_config, config), 2)
    *_, actual = run_steps(create_trainer(model_config, config, policy="mixed_bfloat16", backend=Backend.XLA), 2)
    assert 1e-4 < np.linalg.norm(actual - expected) / np.linalg.norm(expected) < 0.1


def test_default_backend_follows_the_gpu_and_jit_compile(monkeypatch):
    backends = [get_backend()]
    tf.function(lambda: backends.append(get_backend()), jit_compile=True, autograph=False).get_concrete_function()
    monkeypatch.setattr("mmn_tf.ops.backend.has_gpu", lambda: True)
    assert [*backends, get_backend()] == [Backend.CPU, Backend.XLA, Backend.CUDNN]
