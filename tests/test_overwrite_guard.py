"""No output replaces an input or a run's own files."""

import json
import shutil
from pathlib import Path

import pytest

from mmn_tf.config import RunConfig
from mmn_tf.errors import UserError
from mmn_tf.overwrite_guard import list_data_inputs, validate_output_path
from mmn_tf.runs import Run, find_runs
from tests.helpers import CHOICE_RUN, EXAMPLES


@pytest.fixture
def workspace(tmp_path, data_dir, monkeypatch):
    """A working directory with two runs, their vectors, and one input of each kind."""
    monkeypatch.chdir(tmp_path)
    for name in ("run", "other_run"):
        shutil.copytree(CHOICE_RUN, name)
    record = json.loads(Path("run/run.json").read_text())
    record["config"]["vectors"] = str(tmp_path / "vectors.txt")
    Path("run/run.json").write_text(json.dumps(record))
    Path("vectors.txt").write_text("the 0.1 0.2\n")
    Path("predict.flags").write_text("--encoding=utf-8\n")
    shutil.copy(EXAMPLES / "choice.jsonl", "in.jsonl")
    for directory in ("articles/dev", data_dir / "RACE" / "dev"):
        shutil.copytree(EXAMPLES / "race", directory)
    shutil.make_archive("a", "gztar", "articles")
    Path("symlink.jsonl").symlink_to("in.jsonl")
    Path("hardlink.jsonl").hardlink_to("in.jsonl")
    Path("run_link").symlink_to("other_run")
    Path("weights_hardlink").hardlink_to("run/weights.npz")
    shutil.copy("articles/dev/middle/1.txt", "outside.txt")
    Path("articles/dev/middle/2.txt").symlink_to(tmp_path / "outside.txt")
    return tmp_path


def read_tree(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("data", "output", "message"),
    [
        ("in.jsonl", "./in.jsonl", "same file as --"),
        ("in.jsonl", "articles/../in.jsonl", "same file as --"),
        ("in.jsonl", "symlink.jsonl", "same file as --"),
        ("symlink.jsonl", "in.jsonl", "same file as --"),
        ("in.jsonl", "hardlink.jsonl", "same file as --"),
        ("a.tar.gz:dev", "a.tar.gz", "same file as --"),
        ("articles", "articles/dev/middle/1.txt", "is inside articles"),
        ("articles:dev", "articles/dev/new.json", "is inside articles"),
        ("articles", "outside.txt", "is inside articles"),
        ("race:dev", "data/RACE/dev/middle/1.txt", "data directory"),
        ("in.jsonl", "run/weights.npz", "weights.npz of the run"),
        ("in.jsonl", "run/run.json", "run.json of the run"),
        ("in.jsonl", "run/checkpoints/step-000000001.npz", "checkpoints of the run"),
        ("in.jsonl", "run/saved_model/saved_model.pb", "saved_model of the run"),
        ("in.jsonl", "run_link/result.json", "result.json of the run"),
        ("in.jsonl", "weights_hardlink", "a file of the run"),
        ("in.jsonl", "vectors.txt", "word vectors"),
        ("in.jsonl", "predict.flags", "same file as --flagfile"),
        ("in.jsonl", "articles", "not a regular file"),
    ],
)
@pytest.mark.parametrize(
    "template", ["predict input output", "evaluate data predictions", "evaluate data chart", "explain input output"]
)
def test_protected_output_is_rejected_and_no_file_changes(template, data, output, message, workspace, mmn):
    command, data_flag, output_flag = template.split()
    expected = read_tree(workspace)
    arguments = [f"--{data_flag}={data}", f"--{output_flag}={output}", "--flagfile=predict.flags"]
    (line,) = mmn(command, "run", *arguments, status=2).splitlines()
    assert message in line
    assert read_tree(workspace) == expected


def test_two_outputs_must_differ(workspace, mmn):
    error = mmn("evaluate", "run", "--data=in.jsonl", "--predictions=out", "--chart=./out", status=2)
    assert "same file as --predictions" in error


def validate_output(output, **options):
    return validate_output_path("output", output, find_runs(["run"]), list_data_inputs("input", "articles"), **options)


@pytest.mark.parametrize("output", ["run/answers.jsonl", "articles/answers.csv", "result.json", "in.jsonl"])
def test_unrelated_output_is_accepted(output, workspace):
    assert validate_output(output) == workspace / output


def test_output_directory_may_be_saved_model_but_not_contain_or_be_run_files(workspace):
    assert validate_output("run/saved_model", is_directory=True) == workspace / "run/saved_model"
    for output in ("run", ".", "other_run/tensorboard"):
        with pytest.raises(UserError, match="name another output"):
            validate_output(output, is_directory=True)


def test_encoder_run_protects_its_base_model_and_not_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bert").mkdir()
    for name in ("bert/vocab.txt", "answers.jsonl"):
        (tmp_path / name).touch()
    flags = {"model": "mpcm", "encoder": str(tmp_path / "bert"), "train_data": "", "dev_data": "", "vectors": ""}
    runs = [Run(tmp_path / "run", RunConfig.from_flags(flags), "", "")]
    assert validate_output_path("output", "answers.jsonl", runs) == tmp_path / "answers.jsonl"
    with pytest.raises(UserError, match="base encoder"):
        validate_output_path("output", "bert/vocab.txt", runs)
