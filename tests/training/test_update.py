"""One update against a reference implementation, under every kind of strategy."""

import json
import os
import socket
import subprocess

import keras
import numpy as np
import pytest
import tensorflow as tf

from mmn_tf.config import CHOICE, SPAN, MmnConfig, MpcmConfig, TrainingConfig
from mmn_tf.datasets import synthetic
from mmn_tf.storage import files
from mmn_tf.training.optimizer import Optimizer
from mmn_tf.training.trainer import read_results
from tests.helpers import TINY, assert_same_arrays, randomize_weights, start_command, wait_for_step, write_lines
from tests.training.helpers import create_trainer, encode_examples


def compute_loss(logits, targets):
    """Each example's cross-entropy, from Keras."""
    parts = [logits["start"], logits["end"]] if isinstance(logits, dict) else [logits]
    return sum(
        keras.losses.sparse_categorical_crossentropy(targets[:, index], part, from_logits=True)
        for index, part in enumerate(parts)
    )


@pytest.mark.parametrize(("task", "replicas"), [(SPAN, 1), (SPAN, 2), (CHOICE, 2)])
def test_updates_are_clipped_sgd_on_the_mean_loss_with_l2(task, replicas):
    model = (
        MmnConfig(units=3, dropout=0, eam2=False) if task == CHOICE else MpcmConfig(units=3, dropout=0, perspectives=2)
    )
    config = TrainingConfig(optimizer="sgd", learning_rate=0.5, batch_size=5, clip_norm=0.05, l2=0.01)
    trainer = create_trainer(model, config, replicas)
    steps, batches, sizes = trainer.enqueue_steps(0), trainer.data.iterate_batches(), set()
    for _ in range(2):  # Five examples, which split unevenly, and one, which leaves a replica empty.
        rows, targets, *_ = next(batches)
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(compute_loss(trainer.model(encode_examples(trainer, rows)), targets))
            objective = loss + config.l2 * sum(tf.reduce_sum(tf.square(weight)) for weight in trainer.weights)
        gradients, norm = tf.clip_by_global_norm(tape.gradient(objective, trainer.weights), config.clip_norm)
        expected = {
            w.path: w.numpy() - 0.5 * tf.convert_to_tensor(g).numpy()
            for w, g in zip(trainer.weights, gradients, strict=True)
        }

        (result,) = read_results([next(steps)])
        assert norm > config.clip_norm
        assert result == pytest.approx((loss.numpy(), norm.numpy(), 0.5, len(rows)), rel=1e-5)
        assert_same_arrays(trainer.get_evaluation_weights(), expected, 1e-6)
        sizes.add(len(rows))
    assert sizes == {1, 5}


def test_second_pass_reads_perturbed_vectors_and_the_first_probabilities():
    model = MpcmConfig(units=3, dropout=0, perspectives=2, characters=False)
    regularisation = {"adversarial_norm": 0.5, "consistency_weight": 2.0, "single_pass_epochs": 1}
    config = TrainingConfig(optimizer="sgd", learning_rate=1, clip_norm=1e6, l2=0, **regularisation)
    trainer = create_trainer(model, config, example_count=4)
    trainer.set_initial_weights(
        {path: value.astype(np.float32) for path, value in randomize_weights(trainer.model).items()}, "random"
    )
    steps, batches = trainer.enqueue_steps(0), trainer.data.iterate_batches()
    for pass_count in (1, 2):
        batch = next(batches)
        inputs = encode_examples(trainer, batch.examples)
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(inputs["vectors"])
            clean = trainer.model(inputs)
            objective = loss = tf.reduce_mean(compute_loss(clean, batch.targets))
            if pass_count == 2:
                with tape.stop_recording():
                    direction = tf.convert_to_tensor(tape.gradient(loss, inputs["vectors"])).numpy()
                perturbation = 0.5 * np.sqrt(4) * direction / np.linalg.norm(direction)
                perturbed = trainer.model(inputs | {"vectors": inputs["vectors"] + perturbation.astype(np.float32)})
                divergence = sum(
                    tf.nn.softmax_cross_entropy_with_logits(tf.nn.softmax(clean[name]).numpy(), perturbed[name])
                    for name in clean
                )
                objective = (loss + tf.reduce_mean(compute_loss(perturbed, batch.targets) + 2 * divergence)) / 2
        gradients = map(tf.convert_to_tensor, tape.gradient(objective, trainer.weights))
        expected = {w.path: w.numpy() - g.numpy() for w, g in zip(trainer.weights, gradients, strict=True)}

        assert read_results([next(steps)])[0].loss == pytest.approx(loss.numpy(), rel=1e-5)
        assert_same_arrays(trainer.get_evaluation_weights(), expected, 2e-5)


@pytest.mark.parametrize("weight_decay", [0, 0.5])
def test_adam_equals_keras_under_warm_up_and_cosine_decay_with_a_weight_average(weight_decay):
    schedule = {"learning_rate": 0.1, "warmup_steps": 2, "decay": "cosine"}
    config = TrainingConfig(**schedule, weight_decay=weight_decay, weight_average=0.25, l2=0)
    rng = np.random.default_rng(0)
    average = rng.normal(size=7).astype(np.float32)
    actual, weights = Optimizer(config, 6, tf.constant(average)), keras.Variable(average)
    keras_optimizer = keras.optimizers.AdamW(weight_decay=weight_decay)
    for step, rate in enumerate([0.05, 0.075, *(0.05 * (1 + np.cos(np.pi * i / 4)) for i in range(4))], 1):
        gradient = tf.constant(rng.normal(size=7), tf.float32)
        assert actual.apply(gradient)[1].numpy() == pytest.approx(rate, rel=1e-5)
        keras_optimizer.learning_rate = rate
        keras_optimizer.apply([gradient], [weights])
        decay = min(0.25, step / (step + 9))
        average = decay * average + (1 - decay) * weights.numpy()
        np.testing.assert_allclose(actual.vector.numpy(), weights.numpy(), atol=1e-5)
        np.testing.assert_allclose(actual.average.numpy(), average, atol=1e-5)


def start_workers(*arguments):
    with socket.socket() as first, socket.socket() as second:
        for listener in (first, second):
            listener.bind(("127.0.0.1", 0))
        cluster = {"worker": [f"127.0.0.1:{listener.getsockname()[1]}" for listener in (first, second)]}
    configs = [json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}}) for index in range(2)]
    environments = [os.environ | {"TF_CONFIG": config, "no_proxy": "127.0.0.1"} for config in configs]
    return [start_command(*arguments, env=environment, stderr=subprocess.DEVNULL) for environment in environments]


def test_two_workers_equal_one_replica_after_worker_failure(mmn, tmp_path):
    data = write_lines(tmp_path / "data.jsonl", list(synthetic.generate_records("dev", SPAN))[:11])
    recipe = [
        "--dropout=0",
        "--optimizer=sgd",
        "--learning_rate=0.02",
        "--clip_norm=0.05",
        "--batch_size=5",
        "--epochs=15",
    ]
    command = [
        "train",
        *TINY,
        *recipe,
        "--patience=99",
        f"--train_data={data}",
        f"--dev_data={data}",
        "--precision=float32",
    ]
    mmn(*command, "--cpu_replicas=1", f"--run_dir={tmp_path / 'single'}")

    workers = start_workers(*command, f"--run_dir={tmp_path / 'cluster'}")
    try:
        wait_for_step(tmp_path / "cluster", 3, workers[0])
        workers[1].kill()
        assert workers[0].wait(120) != 0
        workers += start_workers(*command, f"--run_dir={tmp_path / 'cluster'}")
        assert [worker.wait(240) for worker in workers[2:]] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    expected, actual = (
        files.read_arrays(tmp_path / name / "checkpoints/step-000000045.npz")["vector"]
        for name in ("single", "cluster")
    )
    np.testing.assert_allclose(actual, expected, atol=1e-5)
