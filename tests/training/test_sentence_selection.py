import itertools
import random

import pytest

from mmn_tf.config import MmnConfig, MpcmConfig, TrainingConfig
from mmn_tf.example import Example
from mmn_tf.text.tokenized_example import TokenizedExample
from mmn_tf.training.augmentation.sentence_selection import SentenceSelector
from mmn_tf.training.batches import TrainingData
from mmn_tf.vectors.loading import load_vectors

MAX_SELECTED_TOKENS = 96


def create_example(passage, question="what is it ?", options=("yes", "no"), label=0):
    return TokenizedExample(Example(0, "", "", options, label), passage, question, options)


def create_passage(sentences):
    return " ".join(f"it is the n{i} of the day ." for i in range(sentences))


@pytest.mark.parametrize("seed", range(5))
def test_selection_is_a_subsequence_and_short_passages_are_unchanged(seed):
    rng = random.Random(seed)
    for length, stops in itertools.product(
        [1, 2, 41, MAX_SELECTED_TOKENS, MAX_SELECTED_TOKENS + 1, 700], [0, 0.1, 0.9]
    ):
        tokens = [rng.choice(".!?") if rng.random() < stops else str(i) for i in range(length)]
        question = create_example(" ".join(tokens))
        selected = SentenceSelector([question], MAX_SELECTED_TOKENS).select_sentences(question, rng)[0].passage.split()
        rest = iter(tokens)
        assert all(token in rest for token in selected)
        assert (
            selected == tokens
            if length <= MAX_SELECTED_TOKENS
            else MAX_SELECTED_TOKENS - 40 < len(selected) <= MAX_SELECTED_TOKENS
        )


def test_selection_covers_question_and_options_independently_of_label():
    examples = [create_example(create_passage(60), "is the N7 it ?", ("the n30", "n59 day"), label) for label in (0, 1)]
    selector = SentenceSelector(
        [*examples, *(create_example(create_passage(count)) for count in range(1, 7))], MAX_SELECTED_TOKENS
    )
    for seed in range(20):
        first, second = (selector.select_sentences(question, random.Random(seed))[0].passage for question in examples)
        assert first == second
        assert all(f"it is the n{i} of the day ." in first for i in (7, 30, 59))


def test_selection_applies_to_initial_epochs_and_resumes_at_any_step():
    config = TrainingConfig(practice_steps=1, excerpt_epochs=2)
    data = TrainingData([create_example(create_passage(60))], load_vectors("sample"), MmnConfig(), config)

    def list_passages(first):
        return [batch.examples[0].passage for batch in itertools.islice(data.iterate_batches(first), 5 - first)]

    _, first, second, *rest = all_passages = list_passages(0)
    assert first != second
    assert len(first.split()) == len(second.split()) == MAX_SELECTED_TOKENS
    assert rest == [create_passage(60)] * 2
    assert all(list_passages(start) == all_passages[start:] for start in range(5))


def create_span_example(rng, number):
    """The answer occurs once, and may cross sentences or exceed the excerpt's length."""
    tokens = [f"w{index}" if rng.random() < 0.9 else "." for index in range(rng.choice([5, 100, 300]))]
    start = rng.randrange(len(tokens))
    stop = min(start + rng.choice([1, 3, 20, 90]), len(tokens))
    tokens[start], tokens[stop - 1] = f"first{number}", f"last{number}"
    passage, answer, question = " ".join(tokens), " ".join(tokens[start:stop]), f"what is w{number} ?"
    example = Example(number, passage, question, answers=(answer,), answer_start=passage.index(answer))
    return TokenizedExample(example, passage, question, ())


@pytest.mark.parametrize("mismatch_rate", [0, 0.3])
def test_span_targets_select_the_answer_in_the_excerpt(mismatch_rate):
    rng = random.Random(0)
    config = TrainingConfig(excerpt_epochs=3, mismatch_rate=mismatch_rate)
    examples = [create_span_example(rng, number) for number in range(64)]
    data = TrainingData(examples, load_vectors("sample"), MpcmConfig(), config)
    unanswerable_count = 0
    for batch in itertools.islice(data.iterate_batches(), 3 * data.steps_per_epoch):
        for tokenized, (start, end) in zip(batch.examples, batch.targets, strict=True):
            tokens = tokenized.passage.split()
            if tokenized.example.is_impossible:
                unanswerable_count += 1
                assert (start, end) == (-1, -1)
                assert len(tokens) < 90 + 2 * 40  # The excerpt of the replaced question.
            else:
                assert " ".join(tokens[start : end + 1]) == tokenized.example.answers[0]
                # Only the sentences of the answer, of at most 40 tokens each, may exceed the limit.
                assert len(tokens) <= 72 or (start < 40 and len(tokens) - end <= 40)
    assert bool(unanswerable_count) == bool(mismatch_rate)
