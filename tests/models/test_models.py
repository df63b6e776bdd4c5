"""Whole models, built from the flag files that users run, against the NumPy networks."""

import dataclasses

import keras
import numpy as np
import pytest
import tensorflow as tf

from mmn_tf.config import MODELS, BilstmConfig, MmnConfig, MpcmConfig
from mmn_tf.flag_definitions import read_flag_files
from mmn_tf.models import build_model
from mmn_tf.ops.backend import Backend, use_backend
from mmn_tf.tasks import TASKS
from mmn_tf.tasks.loss import compute_cross_entropy
from mmn_tf.training.settings import build_run_config
from tests.helpers import ROOT, pad_rows, randomize_weights
from tests.reference import equations, networks

WORD_COUNT, EMBEDDING_DIM = 14, 5
SMALL = [
    MmnConfig(units=3, dropout=0),
    MpcmConfig(units=3, dropout=0, perspectives=2),
    BilstmConfig(units=3, passage_cut=12),
]
every_model = pytest.mark.parametrize("config", SMALL, ids=lambda config: config.name)


def read_small_config(flag_file):
    config = build_run_config(read_flag_files(flag_file)).model
    return dataclasses.replace(
        config, units=3, **({"perspectives": 2} if getattr(config, "perspectives", 0) > 1 else {})
    )


def create_inputs(config):
    """Returns three examples of different lengths and option counts, separately and as one padded batch."""
    rng = np.random.default_rng(1)

    def sample_ids(length):
        return rng.integers(1, WORD_COUNT, length, np.int32)

    words = {
        "vectors": rng.normal(size=(WORD_COUNT, EMBEDDING_DIM)).astype(np.float32),
        "characters": pad_rows(
            [rng.integers(1, 257, length, np.int32) for length in [0, 16, *rng.integers(1, 9, WORD_COUNT - 2)]]
        ),
    }
    unpadded_inputs = [{"passage": sample_ids(p), "question": sample_ids(q)} for p, q in ((9, 2), (2, 4), (5, 1))]
    batch = words | {name: pad_rows([inputs[name] for inputs in unpadded_inputs]) for name in unpadded_inputs[0]}
    if config.name == "mmn":
        batch["options"] = np.zeros((3, 4, 3), np.int32)
        for i, lengths in enumerate([(1, 3, 2, 2), (2, 1), (3, 1, 1)]):
            unpadded_inputs[i]["options"] = [sample_ids(length) for length in lengths]
            for j, option in enumerate(unpadded_inputs[i]["options"]):
                batch["options"][i, j, : len(option)] = option
        batch["offered"] = batch["options"].any(-1)
    return [words | inputs for inputs in unpadded_inputs], batch


def compute_loss_and_gradients(model, batch):
    with tf.GradientTape() as tape:
        logits = TASKS[MODELS[model.name].task].flatten_logits(model(batch, training=True))
        loss = tf.reduce_sum(compute_cross_entropy(logits, tf.ones([3, 2], tf.int32)))
    return loss.numpy(), [tf.convert_to_tensor(g).numpy() for g in tape.gradient(loss, model.trainable_weights)]


_FROM_FILES = {read_small_config(path): path.stem for path in sorted(ROOT.glob("experiments/**/*.flags"))}
# Encoder models need their base, so they are compared with their own reference on a tiny one.
_VARIANTS = {config: name for config, name in _FROM_FILES.items() if not config.encoder}
_VARIANTS[MmnConfig(units=3, exact_match="each_option")] = "each_option"


@pytest.mark.parametrize("config", _VARIANTS, ids=_VARIANTS.values())
def test_padded_batch_matches_reference_on_each_example(config):
    model, (unpadded_inputs, batch) = build_model(config, EMBEDDING_DIM), create_inputs(config)
    w = randomize_weights(model)
    outputs = TASKS[config.task].flatten_logits(model(batch))
    for i, inputs in enumerate(unpadded_inputs):
        for actual, expected in zip(outputs, getattr(networks, config.name)(w, config, **inputs), strict=True):
            np.testing.assert_allclose(actual[i, : len(expected)], expected, atol=1e-5)
            assert tf.nn.softmax(actual[i]).numpy()[len(expected) :].sum() == 0


@every_model
def test_gradients_match_reference_finite_differences(config):
    model, (unpadded_inputs, batch) = build_model(config, EMBEDDING_DIM), create_inputs(config)
    w = randomize_weights(model, seed=3)

    def compute_reference_loss(weights):
        logits = [
            part for inputs in unpadded_inputs for part in getattr(networks, config.name)(weights, config, **inputs)
        ]
        return -sum(np.log(equations.softmax(part)[1]) for part in logits)

    loss, gradients = compute_loss_and_gradients(model, batch)
    assert loss == pytest.approx(compute_reference_loss(w), abs=1e-4)
    rng = np.random.default_rng(0)
    for weight, gradient in zip(model.trainable_weights, gradients, strict=True):
        direction = rng.normal(size=weight.shape)
        loss_above, loss_below = (
            compute_reference_loss(w | {weight.path: w[weight.path] + step * direction}) for step in (1e-6, -1e-6)
        )
        assert (gradient * direction).sum() == pytest.approx((loss_above - loss_below) / 2e-6, abs=1e-5, rel=1e-3), (
            weight.path
        )
        # The pooling bias has a gradient only while some scores are negative and some are positive.
        assert gradient.any() or "pool" in weight.path, weight.path


@pytest.mark.parametrize("name", MODELS)
def test_at_full_size_with_dropout_every_weight_gets_a_finite_gradient(name):
    updated_paths = set()
    for seed in range(3):  # With one seed, all inputs of eq. 12's ReLU may be positive.
        keras.utils.set_random_seed(seed)
        model = build_model(MODELS[name](), EMBEDDING_DIM)
        _, gradients = compute_loss_and_gradients(model, create_inputs(MODELS[name]())[1])
        assert all(np.isfinite(gradient).all() for gradient in gradients)
        updated_paths |= {
            w.path for w, gradient in zip(model.trainable_weights, gradients, strict=True) if gradient.any()
        }
    assert updated_paths == {weight.path for weight in model.trainable_weights}


@every_model
@pytest.mark.parametrize("backend", [Backend.CPU, Backend.CUDNN])
def test_bfloat16_approximates_float32(config, backend):
    batch, results = create_inputs(config)[1], []
    for policy in ("float32", "mixed_bfloat16"):
        model = build_model(config, EMBEDDING_DIM, policy)
        randomize_weights(model)
        with use_backend(backend):
            loss, gradients = compute_loss_and_gradients(model, batch)
        results.append(np.hstack([loss, *(gradient.ravel() for gradient in gradients)]))
    exact, rounded = results
    assert rounded[0] == pytest.approx(exact[0], rel=0.02)
    assert 0 < np.linalg.norm(rounded[1:] - exact[1:]) < 0.15 * np.linalg.norm(exact[1:])


@every_model
def test_keras_file_round_trip(config, tmp_path):
    model, batch = build_model(dataclasses.replace(config, dropout=0.2), EMBEDDING_DIM), create_inputs(config)[1]
    randomize_weights(model)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    tf.nest.map_structure(np.testing.assert_array_equal, loaded(batch), model(batch))


@pytest.mark.parametrize("config", SMALL[:2], ids=lambda config: config.name)
def test_fit_lowers_the_loss(config):
    keras.utils.set_random_seed(0)
    model, loss = build_model(config, EMBEDDING_DIM), keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    targets = tf.nest.map_structure(lambda _: np.ones(3, np.int32), model.output)
    model.compile(keras.optimizers.Adam(0.02), tf.nest.map_structure(lambda _: loss, model.output))
    history = model.fit(
        tf.data.Dataset.from_tensors((create_inputs(config)[1], targets)).repeat(10), epochs=3, verbose=0, shuffle=False
    )
    assert history.history["loss"][-1] < 0.7 * history.history["loss"][0]
