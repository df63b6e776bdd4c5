"""Training's collation against the encoding that prediction uses."""

import numpy as np
import pytest
import tensorflow as tf

from mmn_tf.config import MmnConfig, MpcmConfig, TrainingConfig
from mmn_tf.example import Example
from mmn_tf.ops.backend import Backend
from mmn_tf.preprocessing import batching
from mmn_tf.preprocessing.loading import create_preprocessor
from mmn_tf.text.tokenized_example import TokenizedExample
from mmn_tf.training.batches import TrainingData
from mmn_tf.training.input_pipeline import InputPipeline
from mmn_tf.vectors.loading import load_vectors

VECTORS = load_vectors("sample")
WORDS = ["otter", "Otter", "LIMA", "lives", "’s", "'s", "qwzx", "Qwzx", "İ", "🎻", "x" * 20, ".", "in"]


def create_pipeline(model_config, backend, **settings):
    rng = np.random.default_rng(0)

    def create_example(index):
        texts = [" ".join(rng.choice(WORDS, rng.integers(1, 30))) for _ in range(rng.integers(4, 8))]
        if model_config.name == "mmn":
            return TokenizedExample(Example(index, *texts[:2], label=1), *texts[:2], tuple(texts[2:]))
        return TokenizedExample(Example(index, *texts[:2], answers=(texts[0][0],), answer_start=0), *texts[:2], ())

    config = TrainingConfig(batch_size=4, epochs=2, **settings)
    data = TrainingData([create_example(index) for index in range(14)], VECTORS, model_config, config)
    return InputPipeline(data, create_preprocessor(data.model_config, VECTORS), backend)


@pytest.mark.parametrize("backend", Backend)
@pytest.mark.parametrize("model_config", [MmnConfig(), MpcmConfig()], ids=lambda config: config.name)
def test_shards_are_the_prediction_inputs_with_padding(model_config, backend):
    pipeline, preprocessor = create_pipeline(model_config, backend), create_preprocessor(model_config, VECTORS)
    shards = pipeline.build_dataset(first_step=1).take(6).as_numpy_iterator()
    for (inputs, targets, sample_weights, *_), batch in zip(shards, pipeline.data.iterate_batches(1), strict=False):
        texts, row_count = (
            tf.nest.map_structure(tf.constant, pipeline.data.task.collate_texts(batch.examples)),
            len(batch.examples),
        )
        expected_inputs = preprocessor.encode(batching.split_tokens(texts))
        assert inputs.keys() == expected_inputs.keys()
        for name, expected in expected_inputs.items():
            np.testing.assert_array_equal(inputs[name][tuple(map(slice, expected.shape))], expected, name)
            if name not in ("vectors", "characters"):
                assert np.count_nonzero(inputs[name][:row_count]) == np.count_nonzero(expected)
            assert backend is not Backend.CUDNN or inputs[name].shape == expected.shape
        np.testing.assert_array_equal(targets[:row_count], batch.targets)
        np.testing.assert_allclose(sample_weights, (np.arange(len(targets)) < row_count) / row_count)


def test_word_dropout_zeroes_vectors_but_not_characters_or_ids():
    hidden = []
    clean, dropped = (create_pipeline(MmnConfig(), Backend.CUDNN, word_dropout=rate) for rate in (0.0, 0.3))
    shards = (pipeline.build_dataset().take(100).as_numpy_iterator() for pipeline in (clean, dropped))
    for (expected, *_), (actual, *_) in zip(*shards, strict=True):
        assert all((actual[name] == expected[name]).all() for name in expected if name != "vectors")
        changed = (actual["vectors"] != expected["vectors"]).any(1)
        assert not actual["vectors"][changed].any()
        hidden += changed[expected["vectors"].any(1)].tolist()
    assert np.mean(hidden) == pytest.approx(0.3, abs=0.06)


def test_synthetic_questions_may_contain_a_word_that_occurs_only_capitalised():
    passage = " ".join(word.capitalize() for word in VECTORS.words[:40])
    example = TokenizedExample(Example(0, "", "", label=0), passage, "Why ?", ("A", "B"))
    data = TrainingData([example], VECTORS, MmnConfig(), TrainingConfig(practice_steps=4))
    assert any(word.islower() for e in next(data.iterate_batches(3)).examples for word in e.question.split())
    inputs, *_ = next(
        iter(InputPipeline(data, create_preprocessor(data.model_config, VECTORS), Backend.CPU).build_dataset(3))
    )
    assert inputs["question"].shape[0] == 32
