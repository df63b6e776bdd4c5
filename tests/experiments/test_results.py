"""The scripts behind the results page, on the built-in sample."""

import json
import shlex
import signal

import pytest

from experiments.diagnose import diagnose_model
from experiments.record import format_training_command, record_result
from mmn_tf.runs import Run
from mmn_tf.storage import files
from mmn_tf.training.interruption import Interrupted
from mmn_tf.training.loop import TrainingLoop
from tests.helpers import CHOICE_RUN, EXAMPLES, SPAN_RUN, TINY, assert_same_arrays


def test_a_recorded_command_trains_the_same_stage_again(mmn, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs" / SPAN_RUN.name).symlink_to(SPAN_RUN)
    data = ["--train_data=sample:dev", "--dev_data=sample:test", "--cpu_replicas=1"]
    assert Run.find(str(SPAN_RUN)).config.model.dropout != 0.2  # The stage reverts to the paper's.
    mmn("train", f"--init_from={SPAN_RUN}", "--dropout=0.2", "--seed=3", "--max_steps=2", *data, "--run_dir=stage")

    record_result(tmp_path / "stage.json", ["stage"])
    result = files.read_json(tmp_path / "stage.json")
    assert result["scores"].items() <= json.loads(mmn("evaluate", "stage", "--data=sample:test", "--json")).items()
    assert result["continues"] == SPAN_RUN.name

    mmn(*shlex.split(result["command"])[1:], *data, "--run_dir=again")
    assert_same_arrays(*(files.read_arrays(tmp_path / run / "weights.npz") for run in ("stage", "again")))


def test_the_command_of_an_interrupted_run_stops_at_its_last_score(mmn, tmp_path, monkeypatch):
    step = TrainingLoop._step

    def step_then_interrupt(loop, steps):
        step(loop, steps)
        if loop.progress.evaluations:
            raise Interrupted(signal.SIGTERM)

    data = ["--train_data=sample:dev", "--dev_data=sample:test", "--cpu_replicas=1"]
    with monkeypatch.context() as patched:
        patched.setattr(TrainingLoop, "_step", step_then_interrupt)
        mmn("train", *TINY, *data, f"--run_dir={tmp_path / 'interrupted'}", status=143)

    record_result(tmp_path / "interrupted.json", [str(tmp_path / "interrupted")])
    command = shlex.split(files.read_json(tmp_path / "interrupted.json")["command"])
    mmn(*command[1:], *data, f"--run_dir={tmp_path / 'again'}")
    assert_same_arrays(*(files.read_arrays(tmp_path / run / "weights.npz") for run in ("interrupted", "again")))


def test_the_diagnosis_agrees_with_evaluate_and_finds_that_the_passage_matters(mmn):
    accuracies = {name: measures["accuracy"] for name, measures in diagnose_model(str(CHOICE_RUN)).items()}
    evaluated = json.loads(mmn("evaluate", CHOICE_RUN, "--data=sample:dev", "--json"))
    assert accuracies["Dev"] == pytest.approx(evaluated["accuracy"])
    assert accuracies["Dev, each with a random other passage"] < accuracies["Dev"] - 20
    assert list(accuracies)[-3:] == ["Dev, EAM-I alone", "Dev, EAM-II alone", "Dev, QPAM alone"]


def test_a_run_of_a_flag_file_is_recorded_by_its_name():
    assert format_training_command(Run.find("mmn-race")) == "mmn train --flagfile=experiments/mmn_race_tuned.flags"


def test_a_run_that_stopped_early_is_recorded_without_max_steps(mmn, tmp_path):
    settings = [f"--train_data={EXAMPLES}/span.jsonl", "--learning_rate=0", "--patience=1", "--cpu_replicas=1"]
    mmn("train", *TINY, *settings, f"--run_dir={tmp_path}")
    result = files.read_json(tmp_path / "result.json")
    assert result["steps"] < result["planned_steps"]
    assert "--max_steps" not in format_training_command(Run.find(tmp_path))
