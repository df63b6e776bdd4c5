"""A model that can abstain, on every route, against probabilities computed from its logits in NumPy."""

import csv
import dataclasses
import json
import shutil
import sys

import numpy as np
import pytest
import tensorflow as tf

import mmn_tf
from mmn_tf import api
from mmn_tf.cli import predict
from mmn_tf.exporting.signatures import Signatures
from mmn_tf.inference.ensemble import Ensemble
from mmn_tf.preprocessing.batching import split_tokens
from mmn_tf.runs import Run, find_runs
from mmn_tf.storage import files
from mmn_tf.tasks.calibration import Calibration
from mmn_tf.text.tokenized_example import TokenizedExample
from mmn_tf.training.dev_evaluation import predict_examples
from mmn_tf.training.run_calibration import store_calibration
from tests.helpers import SPAN_RUN, write_lines

CALIBRATION = Calibration(scale=0.5, bias=-0.3, no_answer_weight=-1.0, no_answer_scale=0.6, no_answer_bias=1.0)
PASSAGES = ["  The otter lives in New Delhi. The lynx lives in Oslo.", " It rained all week. Nobody knows why.", "week"]
EXAMPLES = [
    mmn_tf.Example(f"{passage_index}-{animal}", passage, f"Where does the {animal} live?")
    for passage_index, passage in enumerate(PASSAGES)
    for animal in ("otter", "lynx", "toad")
]


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    """The stored span model, marked as able to abstain. It does so where all its logits are negative."""
    run = Run.find(shutil.copytree(SPAN_RUN, tmp_path_factory.mktemp("abstention") / "run"))
    dataclasses.replace(run, can_abstain=True, calibration=CALIBRATION).save()
    return run.directory


@pytest.fixture(scope="module")
def reader(run_directory):
    return mmn_tf.load(run_directory)


@pytest.fixture(scope="module")
def texts(reader):
    arrays = reader.task.collate_texts([*map(TokenizedExample.from_example, EXAMPLES)])
    return split_tokens({name: tf.constant(array) for name, array in arrays.items()})


@pytest.fixture(scope="module")
def logits(reader, texts):
    """[distributions, examples, tokens], in float64."""
    _, model, preprocessor = reader.ensemble.members[0]
    outputs = model(preprocessor.encode(texts))
    return np.array([outputs["start"], outputs["end"]], np.float64)


def compute_reference(logits):
    """Returns one example's calibrated probability of "no answer", and that of each (start, end) pair."""
    weights = np.outer(*np.exp(logits))  # The weight of "no answer" is exp(0 + 0).
    no_answer = 1 / (1 + weights.sum() ** 0.6 / np.e)
    conditional = weights / weights.sum()
    odds = np.sqrt(conditional / np.maximum(1 - conditional, 1e-4)) * np.exp(-0.3 - no_answer)
    return no_answer, np.triu((1 - no_answer) * odds / (1 + odds))


def test_reader_follows_the_reference(reader, logits):
    answers = reader.answer_batch(EXAMPLES, top_k=3)
    assert {bool(answer.answer) for answer in answers} == {False, True}
    for index, (example, answer) in enumerate(zip(EXAMPLES, answers, strict=True)):
        no_answer, probabilities = compute_reference(logits[:, index])
        assert answer.no_answer_probability == pytest.approx(no_answer, rel=1e-3)
        assert answer.probability == pytest.approx(max(no_answer, probabilities.max()), rel=1e-3)
        assert ((answer.answer, answer.start, answer.end) == ("", 0, 0)) == (no_answer > probabilities.max())
        assert answer.spans[0] == dataclasses.replace(answer, spans=(), no_answer_probability=None)
        starts, ends = TokenizedExample.from_example(example).compute_offsets().T.tolist()
        assert len(answer.spans) > 1
        for span in answer.spans[1:]:
            expected = probabilities[starts.index(span.start), ends.index(span.end)]
            assert span.probability == pytest.approx(expected, rel=1e-3)


def test_force_answer_keeps_the_probabilities(run_directory, reader, texts, logits):
    task = Ensemble.load(find_runs([run_directory], force_answer=True)).task
    outputs = task.calibrate_outputs(reader.ensemble.predict(texts), tf.math)
    assert not outputs["abstains"].numpy().any()
    expected = [compute_reference(logits[:, index])[1].max() for index in range(len(EXAMPLES))]
    np.testing.assert_allclose(outputs["probability"], expected, 1e-3)


def test_mixed_ensemble_takes_no_answer_from_the_members_that_can_abstain(reader, texts):
    mixed = Ensemble(reader.ensemble.members * 2, can_abstain=[False, True])
    expected = reader.ensemble.compute_probabilities(texts)
    np.testing.assert_allclose(mixed.compute_probabilities(texts), expected, atol=1e-6)


def test_export_signatures_match_the_reader(reader):
    signatures, answers = Signatures(reader.ensemble), reader.answer_batch(EXAMPLES)
    texts = {name: [getattr(example, name) for example in EXAMPLES] + [""] for name in ("passage", "question")}
    outputs = signatures.predict_text(**{name: tf.constant(values) for name, values in texts.items()})
    assert outputs.pop("valid").numpy().tolist() == [True] * len(EXAMPLES) + [False]
    assert [text.decode() for text in outputs.pop("answer").numpy()] == [answer.answer for answer in answers] + [""]
    assert outputs.keys() == {"start", "end", "probability", "no_answer_probability"}
    for name, values in outputs.items():
        np.testing.assert_allclose(values, [getattr(answer, name) for answer in answers] + [0], atol=1e-4)

    abstained = TokenizedExample.from_example(EXAMPLES[[answer.answer for answer in answers].index("")])
    outputs = signatures.predict_tokens(
        passage=tf.constant([[" ", *abstained.passage.split()]]), question=tf.constant([abstained.question.split()])
    )
    assert [outputs[name].numpy()[0] for name in ("answer", "start", "end", "valid")] == [b"", 0, 0, True]


def test_commands_report_no_answer(run_directory, reader, mmn, tmp_path, monkeypatch):
    loaded_runs = []
    for module in (api, predict):
        monkeypatch.setattr(module, "load_reader", lambda runs, eager=False: loaded_runs.extend(runs) or reader)
    answerable, unanswerable = EXAMPLES[0], EXAMPLES[-1]
    records = [
        {"passage": answerable.passage, "question": answerable.question, "answer": "New Delhi"},
        {"passage": unanswerable.passage, "question": unanswerable.question, "answers": []},
    ]
    data, table = write_lines(tmp_path / "in.jsonl", records), tmp_path / "out.csv"

    first, second = map(json.loads, mmn("predict", run_directory, f"--input={data}").splitlines())
    assert first["no_answer_probability"] < 0.5 < second["no_answer_probability"] == second["probability"]
    mmn("predict", run_directory, f"--input={data}", f"--output={table}", "--force_answer")
    rows = list(csv.DictReader(table.read_text("utf-8-sig").splitlines()))
    assert [(row["predicted_text"], row["agrees_with_key"].lower()) for row in rows] == [
        ("New Delhi", "true"),
        ("", "true"),
    ]
    assert float(rows[1]["no_answer_probability"]) == pytest.approx(second["probability"], abs=1e-6)
    scores = json.loads(mmn("evaluate", run_directory, f"--data={data}", "--json", "--force_answer"))
    assert (scores["f1_answerable"], scores["f1_unanswerable"]) == (100, 100)
    expected_error = 1 - (first["probability"] + second["probability"]) / 2
    assert scores["expected_calibration_error"] == pytest.approx(expected_error)
    assert [run.force_answer for run in loaded_runs] == [False, True, True]

    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    output = mmn("predict", run_directory, "--passage=week", f"--question={unanswerable.question}")
    assert output.startswith("No answer  (probability ")


def test_calibration_is_fitted_and_measured_on_different_passages(span_run_copy, span_reader):
    examples = mmn_tf.read_examples("sample:dev")[:60]
    examples[::2] = [dataclasses.replace(example, answers=("other",)) for example in examples[::2]]
    scores = store_calibration(Run.find(span_run_copy), span_reader.task, predict_examples(span_reader, examples))
    result = files.read_json(span_run_copy / "result.json")
    record = result.pop("calibration")
    assert result == files.read_json(SPAN_RUN / "result.json")
    assert (record["fit_count"], record["held_out_count"], record["scores"]) == (30, 30, scores)
    assert record["expected_calibration_error"] < record["uncalibrated_expected_calibration_error"]
    assert Run.find(span_run_copy).calibration.scale < 1
    assert files.read_json(span_run_copy / "run.json")["format"] == 1


@pytest.mark.parametrize(
    "calibration", [{"scale": 0}, {"scale": "1"}, {"bias": float("nan")}, {"temperature": 1}, [1], None]
)
def test_invalid_stored_calibration_is_rejected(calibration, span_run_copy):
    path = span_run_copy / "run.json"
    path.write_text(json.dumps(files.read_json(path) | {"calibration": calibration}))
    with pytest.raises(mmn_tf.UserError, match=r"run\.json: cannot be opened"):
        Run.find(span_run_copy)
