"""Mismatched and casual questions, and a run that trains on them."""

import itertools
import random

import numpy as np
import pytest

import mmn_tf
from mmn_tf.config import MmnConfig, MpcmConfig, TrainingConfig
from mmn_tf.preprocessing.token_cache import tokenize_all
from mmn_tf.runs import Run
from mmn_tf.storage import files
from mmn_tf.text.tokenized_example import TokenizedExample, collect_distinct_tokens
from mmn_tf.training.augmentation.casual_questions import make_question_casual
from mmn_tf.training.augmentation.question_mismatch import mismatch_question
from mmn_tf.training.batches import TrainingData
from mmn_tf.training.decoder_settings import inherits_abstention
from mmn_tf.training.settings import build_run_config
from mmn_tf.vectors.loading import load_vectors
from tests.helpers import SPAN_RUN


@pytest.fixture(scope="module")
def examples():
    """The answer to question n is "Item{n % 7}". Passage n also mentions the next item, in lower case."""
    passage = "Text {} has Item{} and item{} ."
    records = [
        {"passage": passage.format(n, n % 7, (n + 1) % 7), "question": f"Which {n}?", "answer": f"Item{n % 7}"}
        for n in range(900)
    ]
    return tokenize_all(mmn_tf.read_examples(records))


def create_data(examples, **settings):
    return TrainingData(examples, load_vectors("sample"), MpcmConfig(), TrainingConfig(**settings))


def test_mismatched_questions_have_no_answer_in_their_passage_and_are_mostly_nearby(examples):
    data, distances = create_data(examples, mismatch_rate=0.3), []
    for batch in itertools.islice(data.iterate_batches(), data.steps_per_epoch):
        for tokenized, targets in zip(batch.examples, batch.targets.tolist(), strict=True):
            distance = int(tokenized.question.split()[1]) - int(tokenized.passage.split()[1])
            assert targets == ([-1, -1] if distance else [3, 3])
            assert tokenized == TokenizedExample.from_example(tokenized.example)
            distances += [distance] if distance else []
    assert len(distances) == pytest.approx(0.3 * len(examples), rel=0.15)
    assert {distance % 7 for distance in distances} == {2, 3, 4, 5, 6}
    assert 0.65 < np.mean(np.abs(distances) <= 100) < 0.9
    assert (data.targets == 3).all()


def test_no_question_is_mismatched_if_every_answer_is_in_the_passage(examples):
    assert mismatch_question(examples[::7], 0, random.Random(0)) is None


def test_batches_depend_only_on_the_seed_and_the_step(examples):
    data = create_data(examples, mismatch_rate=0.3, casual_question_rate=0.5)
    batches = [batch.examples for batch in itertools.islice(data.iterate_batches(), 40)]
    assert [batch.examples for batch in itertools.islice(data.iterate_batches(25, 5), 3)] == batches[25::5]
    assert "which" in collect_distinct_tokens(batches[0]) <= data.collect_tokens()


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("Who is Ana? ", {"who is ana? ", "Who is Ana", "who is ana"}),
        ("?", {"?"}),
        ("Why? No.", {"Why? No.", "why? no."}),
    ],
)
def test_casual_questions(question, expected):
    tokenized = TokenizedExample.from_example(mmn_tf.Example(0, "Ana", question))
    variants = {make_question_casual(tokenized, random.Random(seed)) for seed in range(20)}
    assert variants == {TokenizedExample.from_example(mmn_tf.Example(0, "Ana", text)) for text in expected}


def test_mismatch_rate_is_rejected_for_multiple_choice():
    with pytest.raises(mmn_tf.UserError, match="--mismatch_rate is for span models"):
        TrainingData([], load_vectors("sample"), MmnConfig(), TrainingConfig(mismatch_rate=0.1))


def test_run_learns_to_abstain_and_stores_it_with_its_teacher_outputs_and_calibration(tmp_path):
    records = [
        {"passage": f"Oslo {number}", "question": "Where?", "answers": ["Oslo"]}
        if number % 2
        else {"passage": f"Oslo {number}", "question": "When?", "answers": []}
        for number in range(16)
    ]
    settings = {"units": 4, "vectors": "sample", "optimizer": "adam", "batch_size": 4, "epochs": 5, "cpu_replicas": 1}
    scores = mmn_tf.train(tmp_path, "bilstm", records, dev_data=records, teacher=SPAN_RUN, **settings)
    assert (scores["f1_answerable"], scores["f1_unanswerable"]) == (100, 100)
    record = files.read_json(tmp_path / "run.json")
    assert (record["format"], record["can_abstain"], len(record["calibration"])) == (2, True, 5)
    assert files.read_arrays(tmp_path / "teacher.npz")["indices"].shape == (16, 2, 16)
    for source, expected in ((tmp_path, True), (SPAN_RUN, False)):
        assert inherits_abstention(Run(tmp_path / "new", build_run_config({"init_from": source}), "", "")) is expected
