"""The Python API, called several times in one process."""

import collections
import dataclasses
import inspect
import json
import math
import subprocess
import sys

import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

import mmn_tf
from mmn_tf.config import CHOICE, SPAN
from mmn_tf.datasets.synthetic import generate_records
from mmn_tf.storage import files
from tests.helpers import CHOICE_RUN, EXAMPLES, SPAN_RUN, assert_same_arrays, write_lines

SPAN_RECORDS = list(generate_records("dev", SPAN))[:12]
SETTINGS = {"model": "bilstm", "units": 2, "vectors": "sample", "batch_size": 4, "epochs": 2, "cpu_replicas": 1}


class DataFrame:
    """The part of pandas's interface that distinguishes a DataFrame from a sequence of rows."""

    def __init__(self, records):
        self.records = records

    def __iter__(self):
        return iter(self.records[0])

    def iterrows(self):
        return enumerate(self.records)

    def to_dict(self, orient):
        return {"records": self.records}[orient]


def to_named_tuples(records):
    return [collections.namedtuple("Row", record)(**record) for record in records]


@pytest.mark.parametrize("convert", [list, iter, to_named_tuples, DataFrame, mmn_tf.read_examples])
@pytest.mark.parametrize("task", [CHOICE, SPAN])
def test_in_memory_records_equal_the_same_records_in_a_file(task, convert, tmp_path):
    records = list(generate_records("dev", task))[:5]
    expected = mmn_tf.read_examples(write_lines(tmp_path / "in.jsonl", records))
    assert [example.id for example in expected] == [record["id"] for record in records]
    assert mmn_tf.read_examples(convert(records)) == expected


@pytest.mark.parametrize("path", sorted(EXAMPLES.iterdir()), ids=lambda path: path.name)
def test_examples_are_valid_records(path):
    examples = mmn_tf.read_examples(path)
    assert mmn_tf.read_examples(examples) == examples


def test_parsing_options_apply_to_records():
    record = {"Text": "Up.", "question": "Where?", "options": ["x", "y"], "label": 1}
    assert mmn_tf.read_examples([record], columns="passage=Text", label_base=1)[0].label == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mmn_tf.read_examples([SPAN_RECORDS[0], "text"]), r"^data\[1\]: must be an object"),
        (lambda: mmn_tf.read_examples(SPAN_RECORDS[0]), "expected a sequence of records; received dict"),
        (lambda: mmn_tf.read_examples([]), "data: contains no questions"),
        (lambda: mmn_tf.read_examples("sample:dev", "mmn"), "task must be one of choice, span"),
        (lambda: mmn_tf.evaluate(CHOICE_RUN, SPAN_RECORDS[:1]), "has no options"),
        (lambda: mmn_tf.evaluate(SPAN_RUN, SPAN_RECORDS, columns={"id": "n"}), "--columns must have type str"),
        (lambda: mmn_tf.evaluate(None, "sample:dev"), "received NoneType"),
        (lambda: mmn_tf.export(SPAN_RUN, SPAN_RUN), "name another output"),
        (lambda: mmn_tf.train("run", "mpcm", SPAN_RECORDS, dev_data=[{}]), r"^dev_data\[0\]: the passage is missing"),
        (lambda: mmn_tf.train("run", train_data=SPAN_RECORDS[:1]), "the model is for multiple choice"),
        (lambda: mmn_tf.train("run", learning_rat=1), "--learning_rat: not a setting"),
        (lambda: mmn_tf.train("run", max_steps="5"), "--max_steps must have type"),
        (lambda: mmn_tf.train("run", vectors=5), "--vectors must have type"),
        (lambda: mmn_tf.train("run", flagfile="missing.flags"), "missing.flags"),
    ],
)
def test_invalid_arguments_raise_user_error(call, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(mmn_tf.UserError, match=message):
        call()


def test_evaluate_scores_records_as_the_reader_answers_them(span_reader, tmp_path):
    examples = mmn_tf.read_examples(SPAN_RECORDS)
    examples[:3] = [dataclasses.replace(example, answers=("The",), answer_start=None) for example in examples[:3]]
    scores = mmn_tf.evaluate([SPAN_RUN], examples, predictions=tmp_path / "answers.json")
    assert scores.pop("expected_calibration_error") == pytest.approx(0.25, abs=0.05)
    assert scores == {"exact_match": 75, "f1": 75, "count": 12}
    answers = span_reader.answer_batch(DataFrame(SPAN_RECORDS))
    assert list(files.read_json(tmp_path / "answers.json").values()) == [answer.answer for answer in answers]


def test_training_on_records_resumes_and_equals_the_command_on_a_file(mmn, tmp_path):
    path, flag_file = write_lines(tmp_path / "in.jsonl", SPAN_RECORDS), tmp_path / "recipe.flags"
    flag_file.write_text("".join(f"--{name}={value}\n" for name, value in (SETTINGS | {"seed": 1}).items()))
    mmn("train", f"--flagfile={flag_file}", "--seed=2", f"--train_data={path}", f"--run_dir={tmp_path / 'command'}")

    run_directory = tmp_path / "python"
    mmn_tf.train(run_directory, train_data=iter(SPAN_RECORDS), flagfile=flag_file, seed=2, max_steps=2)
    assert "pass the same records to mmn_tf.train" in mmn("train", f"--run_dir={run_directory}", status=2)
    with pytest.raises(mmn_tf.UserError, match="data has changed"):
        mmn_tf.train(run_directory, train_data=SPAN_RECORDS[1:])
    scores = mmn_tf.train(run_directory, train_data=SPAN_RECORDS, cpu_replicas=1)

    assert scores == files.read_json(tmp_path / "command" / "result.json")["best"]["scores"]
    assert_same_arrays(*(files.read_arrays(tmp_path / name / "weights.npz") for name in ("command", "python")))


def test_dev_loss_is_the_training_loss_of_unchanged_weights_and_short_runs_log_every_step(tmp_path):
    # Both losses omit the examples whose answer ends after `passage_cut`.
    mmn_tf.train(
        tmp_path,
        **SETTINGS | {"batch_size": 1},
        train_data=SPAN_RECORDS,
        dev_data=SPAN_RECORDS,
        learning_rate=0,
        passage_cut=16,
        precision="float32",
    )
    evaluations = files.read_json(tmp_path / "result.json")["evaluations"]
    assert evaluations[0]["step"] < len(SPAN_RECORDS)
    assert [entry["dev_loss"] for entry in evaluations] == pytest.approx(
        [entry["train_loss"] for entry in evaluations], rel=1e-5
    )
    assert evaluations[0]["dev_loss"] == pytest.approx(2 * math.log(16), rel=0.05)

    events = EventAccumulator(str(tmp_path / "tensorboard"), tensor_size_guidance={"scalars": 0}).Reload()
    dev_losses = {event.step: float(make_ndarray(event.tensor_proto)) for event in events.Tensors("dev/loss")}
    assert dev_losses == pytest.approx({entry["step"]: entry["dev_loss"] for entry in evaluations})
    assert [event.step for event in events.Tensors("train/loss")] == list(range(1, evaluations[-1]["step"] + 1))


def test_signatures_can_be_inspected():
    for name in ("load", "train", "evaluate", "export", "read_examples"):
        assert name in dir(mmn_tf)
        assert inspect.signature(getattr(mmn_tf, name)).parameters


def test_reading_and_input_errors_do_not_import_tensorflow(tmp_path):
    script = f"""
import json, sys, mmn_tf
error_count = 0
for call in (lambda: mmn_tf.evaluate({str(SPAN_RUN)!r}, [{{}}]), lambda: mmn_tf.train("run", train_data=[{{}}])):
    try:
        call()
    except mmn_tf.UserError:
        error_count += 1
print(json.dumps([len(mmn_tf.read_examples("sample:dev")), error_count, "tensorflow" in sys.modules]))
"""
    assert json.loads(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)) == [200, 2, False]
