"""The loss with a "no answer" class and a teacher, against a reference implementation; and the teacher's cache."""

import dataclasses
import shutil

import numpy as np
import pytest
import tensorflow as tf

import mmn_tf
from mmn_tf.config import CHOICE, SPAN, MpcmConfig, TrainingConfig
from mmn_tf.errors import UserError
from mmn_tf.ops.backend import Backend
from mmn_tf.preprocessing.loading import create_preprocessor
from mmn_tf.preprocessing.token_cache import tokenize_all
from mmn_tf.runs import Run
from mmn_tf.storage import files
from mmn_tf.training import teacher_cache
from mmn_tf.training.batches import TrainingData
from mmn_tf.training.teacher_outputs import UNUSED, TeacherOutputs
from mmn_tf.training.trainer import Trainer, read_results
from mmn_tf.vectors.loading import load_vectors
from tests.helpers import CHOICE_RUN, SPAN_RUN, assert_same_arrays, randomize_weights
from tests.training.helpers import encode_examples


def compute_reference_loss(logits, batch, weight, temperature):
    """Returns the mean loss and the mean cross-entropy of the labels, computed for one example at a time."""
    losses, label_losses = [], []
    for row, example in enumerate(batch.examples):
        label_loss = teacher_loss = 0.0
        for index, name in enumerate(("start", "end")):
            row_logits = tf.concat([logits[name][row, : len(example.passage.split())], [0.0]], 0)
            label_loss -= tf.nn.log_softmax(row_logits)[batch.targets[row, index]]
            classes, log_probabilities = (array[row, index] for array in batch.teacher)
            targets = np.exp(log_probabilities) ** (1 / temperature)
            for class_index, target in zip(classes[targets > 0], targets[targets > 0], strict=True):
                teacher_loss -= target / targets.sum() * tf.nn.log_softmax(row_logits / temperature)[class_index]
        label_losses.append(label_loss)
        distilled_loss = (label_loss + weight * temperature**2 * teacher_loss) / (1 + weight)
        losses.append(label_loss if example.example.is_impossible else distilled_loss)
    return tf.reduce_mean(losses), tf.reduce_mean(label_losses)


@pytest.mark.parametrize(("backend", "consistency_weight"), [(None, 1e-9), (Backend.XLA, 0.0)])
def test_update_follows_the_reference_loss(backend, consistency_weight):
    model = MpcmConfig(units=2, dropout=0, perspectives=1, characters=False, aggregation=False, full_matching=False)
    settings = {"mismatch_rate": 0.5, "teacher_weight": 3.0, "teacher_temperature": 1.5}
    config = TrainingConfig("sgd", 1, clip_norm=1e6, l2=0, consistency_weight=consistency_weight, **settings)
    examples, vectors = tokenize_all(mmn_tf.read_examples("sample:dev")[:6]), load_vectors("sample")
    probabilities = np.random.default_rng(0).dirichlet([1] * 9, (6, 2))
    data = TrainingData(examples, vectors, model, config, TeacherOutputs.from_probabilities(probabilities, 6, True))
    trainer = Trainer(data, create_preprocessor(model, vectors), tf.distribute.get_strategy(), backend=backend)
    weights = {path: value.astype(np.float32) for path, value in randomize_weights(trainer.model).items()}
    trainer.set_initial_weights(weights, "random")
    batch = next(data.iterate_batches())
    assert {example.example.is_impossible for example in batch.examples} == {False, True}
    assert (batch.teacher.indices == -1).any()

    with tf.GradientTape() as tape:
        logits = trainer.model(encode_examples(trainer, batch.examples))
        loss, label_loss = compute_reference_loss(logits, batch, 3.0, 1.5)
    gradients = map(tf.convert_to_tensor, tape.gradient(loss, trainer.weights))
    expected = {w.path: w.numpy() - g.numpy() for w, g in zip(trainer.weights, gradients, strict=True)}

    assert read_results([next(trainer.enqueue_steps(0))])[0].loss == pytest.approx(label_loss.numpy(), rel=1e-5)
    assert_same_arrays(trainer.get_evaluation_weights(), expected, 2e-5)


def test_outputs_keep_the_most_probable_classes():
    outputs = TeacherOutputs.from_probabilities(np.array([[[0.2, 0.5, 0.0, 0.3]]], np.float32), 5, can_abstain=True)
    assert outputs.indices.tolist() == [[[1, -1, 0, 0, 0]]]
    np.testing.assert_allclose(outputs.log_probabilities[0, 0], [*np.log([0.5, 0.3, 0.2]), UNUSED, UNUSED], 1e-6)
    assert (outputs.indices.dtype, outputs.log_probabilities.dtype) == (np.int32, np.float32)


def test_classes_and_examples_that_the_student_lacks_are_removed():
    examples = tokenize_all(mmn_tf.read_examples("sample:dev")[:20])
    log_probabilities = np.zeros((20, 2, 3), np.float32) - np.arange(20, dtype=np.float32)[:, None, None]
    outputs = TeacherOutputs(np.tile(np.array([11, 12, -1], np.int32), (20, 2, 1)), log_probabilities)
    data = TrainingData(examples, load_vectors("sample"), MpcmConfig(passage_cut=12), TrainingConfig(), outputs)
    batch = next(data.iterate_batches())
    assert 0 < len(batch.examples) < 20
    for example, row in zip(batch.examples, batch.teacher.log_probabilities, strict=True):
        assert row.tolist() == [[-int(example.example.id.removeprefix("dev-")), UNUSED, UNUSED]] * 2


def test_choice_teacher_gives_every_option_probability(choice_reader):
    examples = mmn_tf.read_examples("sample:dev", CHOICE)[:3]
    outputs = teacher_cache.compute_teacher_outputs(Run.find(CHOICE_RUN), tokenize_all(examples))
    for answer, indices, log_probabilities in zip(choice_reader.answer_batch(examples), *outputs, strict=True):
        assert sorted(indices[0]) == [0, 1, 2, 3]
        np.testing.assert_allclose(np.exp(log_probabilities[0]), np.array(answer.probabilities)[indices[0]], 1e-4)


def test_cache_is_reused_only_for_the_same_data_and_teacher(tmp_path, monkeypatch):
    teacher = Run.find(shutil.copytree(SPAN_RUN, tmp_path / "teacher"))
    config = dataclasses.replace(teacher.config, teacher=str(teacher.directory))
    run = dataclasses.replace(teacher, directory=tmp_path, config=config)
    first, second = mmn_tf.read_examples("sample:dev", SPAN)[:2]
    examples = tokenize_all([first, dataclasses.replace(second, answers=(), is_impossible=True)])
    outputs = teacher_cache.TeacherCache(run).get_outputs(examples)
    assert (outputs.log_probabilities[0] > UNUSED).all() and (outputs.log_probabilities[1] == UNUSED).all()
    teacher_cache.TeacherCache(run).save(outputs)

    monkeypatch.delattr(teacher_cache, "compute_teacher_outputs")
    assert_same_arrays(teacher_cache.TeacherCache(run).get_outputs(examples)._asdict(), outputs._asdict())
    with pytest.raises(UserError, match="was not computed from this data"):
        teacher_cache.TeacherCache(dataclasses.replace(run, data_checksum="other")).get_outputs(examples)
    files.write_arrays(teacher.weights_path, {name: value + 1 for name, value in teacher.read_weights().items()})
    with pytest.raises(UserError, match="current weights"):
        teacher_cache.TeacherCache(run).get_outputs(examples)


def test_teacher_of_another_task_is_rejected(tmp_path):
    with pytest.raises(UserError, match="is a choice model; --model=mpcm needs a span model"):
        mmn_tf.train(tmp_path, "mpcm", "sample:dev", teacher=CHOICE_RUN)
