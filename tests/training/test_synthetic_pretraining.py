import random

import numpy as np
import pytest

from mmn_tf.example import Example
from mmn_tf.text.tokenized_example import TokenizedExample
from mmn_tf.training.augmentation.synthetic_pretraining import SyntheticQuestionGenerator
from mmn_tf.vectors.word_vectors import WordVectors

NO_VECTORS = WordVectors(["other"], np.zeros(1, np.int32), np.ones((1, 2), np.float32))


def create_example(words):
    return TokenizedExample(Example(0, "", ""), " ".join(words), "what is it ?", ("yes", "no"))


def compute_query_distance(question, option):
    """From the option's passage words to the question's, where each word is its own position."""
    query_positions, option_positions = (
        [int(word) for word in text.split() if word.isdigit()] for text in (question.question, option)
    )
    return (
        np.median([min(abs(a - b) for a in query_positions) for b in option_positions])
        if query_positions and option_positions
        else np.inf
    )


@pytest.mark.parametrize(("difficulty", "min_accuracy"), [(0, 0.75), (0.99, 0.6)])
def test_synthetic_label_depends_only_on_span_distance(difficulty, min_accuracy):
    examples = SyntheticQuestionGenerator([create_example(map(str, range(300)))], NO_VECTORS).generate_batch(
        2000, difficulty, random.Random(0)
    )
    labels = np.array([question.example.label for question in examples])

    def compute_accuracy(cost):
        return np.mean([np.argmin([cost(q, option) for option in q.options]) for q in examples] == labels)

    assert compute_accuracy(compute_query_distance) > min_accuracy
    for baseline_cost in (
        lambda q, option: 0,
        lambda q, option: len(option.split()),
        lambda q, option: -len(option.split()),
    ):
        assert compute_accuracy(baseline_cost) == pytest.approx(0.25, abs=0.04)


@pytest.mark.parametrize("length", [1, 2, 5, 17, 40])
def test_any_passage_length_gives_valid_examples(length):
    generator = SyntheticQuestionGenerator([create_example(map(str, range(length)))], NO_VECTORS)
    for difficulty in (0, 0.5, 0.99):
        for question in generator.generate_batch(100, difficulty, random.Random(length)):
            assert question.passage and question.question and question.options[question.example.label]
            assert len(question.options) == 4


def test_neighbours_are_the_closest_by_cosine():
    words, angles = list("abcdefg"), np.array([0, 1, 3, 7, 15, 31, 63]) / 40
    table = np.stack([np.cos(angles), np.sin(angles)], 1) * np.arange(1, 8)[:, None]
    neighbours = SyntheticQuestionGenerator([create_example(words)], WordVectors(words, np.arange(7), table)).neighbours
    assert (neighbours["a"], neighbours["g"]) == (["b", "c", "d"], ["d", "e", "f"])
