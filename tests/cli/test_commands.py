import json
import os
import subprocess
import sys

import pytest

from mmn_tf.api import load_reader
from mmn_tf.cli import predict
from mmn_tf.cli.main import COMMANDS
from mmn_tf.evaluation import paper_scores
from tests.helpers import CHOICE_RUN, EXAMPLES, SPAN_RUN, write_lines

SINGLE_QUESTION_FLAGS = [
    "--passage=The lynx lives in Oslo. The otter lives in Lima.",
    "--question=Where does the otter live?",
]


@pytest.mark.parametrize("run", [CHOICE_RUN, SPAN_RUN], ids=lambda run: run.name)
def test_evaluate_predict_and_score_agree(run, mmn, tmp_path):
    by_id, lines, chart = tmp_path / "by_id.json", tmp_path / "lines.jsonl", tmp_path / "chart.png"
    scores = json.loads(
        mmn("evaluate", run, "--data=sample:test", "--json", f"--predictions={by_id}", f"--chart={chart}")
    )
    del scores["expected_calibration_error"]  # `score` reads no probabilities.
    mmn("predict", run, "--input=sample:test", f"--output={lines}", "--batch_size=7")
    assert [json.loads(line)["id"] for line in lines.read_text().splitlines()] == [f"test-{i}" for i in range(200)]
    for predictions in (by_id, lines):
        assert json.loads(mmn("score", predictions, "--data=sample:test", "--json")) == scores
    assert chart.read_bytes().startswith(b"\x89PNG")


def test_one_question_is_json_in_a_pipe_and_readable_on_a_terminal(mmn, monkeypatch):
    record = json.loads(mmn("predict", SPAN_RUN, *SINGLE_QUESTION_FLAGS, "--top_k=2"))
    assert (record["answer"], record["start"], record["end"], len(record["spans"])) == ("Lima", 43, 47, 2)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    first, second = mmn("predict", CHOICE_RUN, *SINGLE_QUESTION_FLAGS, "--option=Oslo", "--option=Lima").splitlines()
    assert first.endswith("%  A. Oslo") and second.startswith(">")


def test_decoder_flag_bounds_answer_length(mmn, monkeypatch):
    decoders = []

    def load_and_record(runs, eager):
        reader = load_reader(runs, eager)
        decoders.append(reader.task.decoder)
        return reader

    monkeypatch.setattr(predict, "load_reader", load_and_record)
    for decoder_flags in ([], ["--decoder=joint"]):
        mmn("predict", SPAN_RUN, *SINGLE_QUESTION_FLAGS, *decoder_flags)
    assert [decoder.max_tokens for decoder in decoders] == [30, 20_000]


def test_decoder_flags_override_the_default_and_only_joint_is_compared_with_the_paper(mmn, monkeypatch):
    question = [
        "--passage=The lynx lives in Oslo. The otter lives in New Delhi.",
        "--question=Where does the otter live?",
    ]
    assert json.loads(mmn("predict", SPAN_RUN, *question))["answer"] == "New Delhi"
    assert json.loads(mmn("predict", SPAN_RUN, *question, "--max_answer_tokens=1"))["answer"] in ("New", "Delhi")
    monkeypatch.setitem(paper_scores._PAPER_SCORES, ("mpcm", "sample:dev"), {"f1": 12.5})
    assert "paper" not in mmn("evaluate", SPAN_RUN, "--data=sample:dev")
    assert "paper 12.5" in mmn("evaluate", SPAN_RUN, "--data=sample:dev", "--decoder=joint")


def test_init_from_rejects_a_name_that_is_both_local_and_pretrained(mmn, span_run_copy, monkeypatch):
    monkeypatch.chdir(span_run_copy.rename(span_run_copy.with_name("mpcm-squad")).parent)
    assert "names both" in mmn("train", "--run_dir=x", "--init_from=mpcm-squad", status=2)


def test_loading_mmn_logs_no_cost_estimator_errors():
    script = f"import mmn_tf; mmn_tf.load({str(CHOICE_RUN)!r}).answer('a b', 'c', ['a', 'b'])"
    environment = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "0"}
    process = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, env=environment, check=True
    )
    assert "PredictCost" not in process.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["learn"], "not a command"),
        (["train", "--modle=mmn"], "Did you mean: model"),
        (["train", "--model=mmn"], "give --run_dir"),
        (["train", "--run_dir=x"], "give --model"),
        (["train", "--run_dir=x", "--model=mmn", "--max_steps=0"], "must be at least 1"),
        (["train", "--run_dir=x", "--model=mmn", "--perspectives=3"], "not a setting of --model=mmn"),
        (["train", "--run_dir=x", "--model=mmn", "--dropout=1"], "below 1"),
        (["train", "--run_dir=x", "--flagfile=missing.flags"], "missing.flags"),
        (["evaluate", "nowhere", "--data=sample:dev"], "neither a run directory nor a pretrained model"),
        (["evaluate", SPAN_RUN, "--data=squad:test"], "has the splits train, dev"),
        (["evaluate", SPAN_RUN, CHOICE_RUN, "--data=sample:dev"], "cannot mix"),
        (["train", "--run_dir=x", "--model=mpcm", "--practice_steps=1"], "is for multiple choice"),
        (["train", "--run_dir=x", "--model=mpcm", "--excerpt_epochs=1", f"--teacher={SPAN_RUN}"], "whole passages"),
        (["export", CHOICE_RUN, "--output=x", "--decoder=short"], "not a setting of --model=mmn"),
        (["predict", SPAN_RUN], "give either --input"),
        (["predict", CHOICE_RUN, *SINGLE_QUESTION_FLAGS], "has no options"),
        (["score", EXAMPLES / "span.jsonl", "--data=sample:dev"], "none of the ids"),
    ],
)
def test_invalid_arguments_exit_2_with_one_line_error(arguments, message, mmn, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (line,) = mmn(*arguments, status=2).splitlines()
    assert message in line


def test_invalid_input_preserves_existing_output(mmn, tmp_path):
    questions = write_lines(
        tmp_path / "in.jsonl", [{"passage": "Up.", "question": question} for question in ("Why?", "")]
    )
    (tmp_path / "out").write_text("earlier")
    assert "line 2: the question is empty" in mmn(
        "predict", SPAN_RUN, f"--input={questions}", f"--output={tmp_path / 'out'}", status=2
    )
    assert (tmp_path / "out").read_text() == "earlier"


def test_help_scoring_and_input_errors_do_not_import_tensorflow(tmp_path):
    calls = [
        *([command, "--help"] for command in COMMANDS),
        ["score", str(EXAMPLES / "span.jsonl"), f"--data={EXAMPLES / 'span.jsonl'}"],
        ["predict", str(SPAN_RUN), f"--input={EXAMPLES / 'quiz.csv'}"],
        ["train", "--model=mpcm", f"--run_dir={tmp_path}", f"--train_data={EXAMPLES / 'quiz.csv'}"],
    ]
    script = (
        f"import sys; from mmn_tf.cli.main import main; print([main(c) for c in {calls}], 'tensorflow' in sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert printed.endswith(f"{[0] * (len(COMMANDS) + 1) + [2, 2]} False\n")
