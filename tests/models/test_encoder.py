"""The models over a pretrained encoder, against NumPy and under their invariants."""

import functools
import pickle
import random
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
from safetensors.numpy import load_file

from mmn_tf.config import MmnConfig, MpcmConfig
from mmn_tf.datasets.synthetic import list_vocabulary
from mmn_tf.example import Example
from mmn_tf.explanation.explainers import create_explainer
from mmn_tf.inference.ensemble import Member
from mmn_tf.models import build_model
from mmn_tf.models.weights import set_base_weights
from mmn_tf.ops.backend import Backend, use_backend
from mmn_tf.ops.shape_policy import BatchShape
from mmn_tf.preprocessing.batching import split_tokens
from mmn_tf.preprocessing.loading import create_preprocessor
from mmn_tf.tasks import TASKS
from mmn_tf.tasks.choice.answer import ChoiceAnswer
from mmn_tf.text.tokenized_example import TokenizedExample, collect_distinct_tokens
from tests.encoder_helpers import HEAD_COUNT, HIDDEN_DIM, list_pieces, write_encoder
from tests.reference.bert import encode_words


@pytest.fixture(scope="module")
def encoder_directory(tmp_path_factory):
    return write_encoder(tmp_path_factory.mktemp("encoder") / "bert")


@functools.cache
def create_model(config_class, encoder_directory, matching):
    config = config_class(units=3, encoder=str(encoder_directory), matching=matching)
    model = build_model(config, HIDDEN_DIM)
    set_base_weights(model, config.encoder)
    return model, create_preprocessor(config, None)


def generate_examples(config_class):
    """From one word to several windows, with truncated questions and options, and varying option counts."""
    rng, words = random.Random(0), [*list_vocabulary(), "Zürich", "1902-07", "🎻", "n't"]

    def generate_text(length):
        return " ".join(rng.choices(words, k=length))

    examples = []
    for lengths in [(1, 1, 1, 2), (12, 4, 1, 2, 3, 1), (30, 20, 9, 1, 2), (90, 3, 2, 2)]:
        passage, question, *options = map(generate_text, lengths if config_class is MmnConfig else lengths[:2])
        examples.append(TokenizedExample(Example("id", passage, question), passage, question, tuple(options)))
    return examples


def encode_examples(preprocessor, examples):
    texts = TASKS[preprocessor.config.task].collate_texts(examples)
    return preprocessor.encode(split_tokens(tf.nest.map_structure(tf.constant, texts)))


def compute_logits(model, inputs, **options):
    """Returns [batch, distributions, classes]."""
    return np.stack(tf.nest.flatten(model(inputs, **options)), 1)


@pytest.mark.parametrize("backend", list(Backend))
@pytest.mark.parametrize("config_class", [MmnConfig, MpcmConfig])
def test_linear_head_matches_the_reference(encoder_directory, config_class, backend):
    model, preprocessor = create_model(config_class, encoder_directory, matching=False)
    examples, base_weights = generate_examples(config_class), load_file(encoder_directory / "model.safetensors")
    kernels = {weight.path: weight.numpy()[:, 0] for weight in model.weights if weight.path.endswith("head/kernel")}
    with use_backend(backend):
        all_logits = compute_logits(model, encode_examples(preprocessor, examples))
    for example, logits in zip(examples, all_logits, strict=True):
        texts = example.passage.split(), example.question.split(), [option.split() for option in example.options]
        passage, _, *options = encode_words(base_weights, HEAD_COUNT, list_pieces(), *texts)
        states = np.array([option.mean(0) for option in options]) if options else passage
        expected = [states @ kernels[name] for name in sorted(kernels)]
        np.testing.assert_allclose(logits[:, : len(states)], expected, atol=2e-5)
        assert (logits[:, len(states) :] < -1e8).all()


@pytest.mark.parametrize("config_class", [MmnConfig, MpcmConfig])
def test_batch_neighbours_and_training_padding_change_nothing(encoder_directory, config_class):
    model, preprocessor = create_model(config_class, encoder_directory, matching=True)
    examples = generate_examples(config_class)[1:3]
    collator = preprocessor.create_collator(collect_distinct_tokens(examples))

    def enlarge_shape(shape):
        return BatchShape(*(size + 3 for size in shape))

    arrays, shape = pickle.loads(pickle.dumps(collator.collate))(examples, enlarge_shape, 0.0, [0])
    inputs = tf.function(collator.gather_inputs, jit_compile=True, autograph=False)(arrays)
    assert inputs["vectors"].shape == (shape.window_count, shape.window_length, HIDDEN_DIM)
    for example, padded_logits in zip(examples, compute_logits(model, inputs)[:2], strict=True):
        [logits] = compute_logits(model, encode_examples(preprocessor, [example]))
        np.testing.assert_allclose(padded_logits[:, : logits.shape[1]], logits, atol=2e-5)


def test_permuting_options_permutes_logits(encoder_directory):
    model, preprocessor = create_model(MmnConfig, encoder_directory, matching=True)
    example, order = generate_examples(MmnConfig)[2], [2, 0, 3, 1]
    example = example._replace(options=("", *example.options))
    permuted = example._replace(options=tuple(example.options[index] for index in order))
    logits, permuted_logits = compute_logits(model, encode_examples(preprocessor, [example, permuted]))[:, 0]
    assert np.diff(np.sort(logits)).min() > 1e-4
    np.testing.assert_allclose(permuted_logits, logits[order], atol=2e-5)


@pytest.mark.parametrize("matching", [True, False])
def test_explanation_has_the_matching_modules_if_the_model_has(encoder_directory, matching):
    model, preprocessor = create_model(MmnConfig, encoder_directory, matching=matching)
    options = ("Oslo", "New Delhi")
    example = TokenizedExample.from_example(Example("id", "The otter lives in Oslo.", "Where?", options=options))

    def run_eagerly(function, **options):
        return lambda batch: function(tf.nest.map_structure(tf.constant, batch))

    with mock.patch("tensorflow.function", run_eagerly):  # Tracing would take several seconds.
        explainer = create_explainer(Member(preprocessor.config, model, preprocessor))
    description = explainer.describe_answer(example, ChoiceAnswer("Oslo", 0, [0.6, 0.4]))
    assert [module["paper_name"] for module in description["modules"]] == ["EAM-I", "EAM-II", "QPAM"] * matching
    assert len(description["views"]) == (5 if matching else 1)


def test_word_dropout_replaces_pieces_and_keeps_the_layout(encoder_directory):
    _, preprocessor = create_model(MpcmConfig, encoder_directory, matching=False)
    examples = generate_examples(MpcmConfig)
    collator = preprocessor.create_collator(collect_distinct_tokens(examples))
    (kept, _), (dropped, _) = (collator.collate(examples, lambda shape: shape, rate, [0]) for rate in (0.0, 0.5))
    is_changed = (kept.pop("pieces") != dropped["pieces"]).any(1)
    assert 0.3 < is_changed.mean() < 0.7
    assert (dropped["pieces"][is_changed] == list_pieces().index("[UNK]")).all()
    assert all(np.array_equal(kept[name], dropped[name]) for name in kept)


def test_replicas_sample_different_dropout_masks(encoder_directory):
    config = MpcmConfig(encoder=str(encoder_directory), matching=False)
    inputs = encode_examples(create_preprocessor(config, None), generate_examples(MpcmConfig)[1:2])
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    with strategy.scope():
        model = build_model(config, HIDDEN_DIM)
    run_model = tf.autograph.experimental.do_not_convert(lambda: model(inputs, training=True)["start"])
    first, second = strategy.experimental_local_results(strategy.run(run_model))
    assert np.abs(first - second).max() > 1e-2
