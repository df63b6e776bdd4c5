import dataclasses
import io
import json
import subprocess
import sys

import pytest

from mmn_tf.cli import ask
from mmn_tf.cli.main import main
from mmn_tf.runs import Run
from mmn_tf.tasks.calibration import Calibration
from tests.documents.helpers import PatternReader
from tests.helpers import CHOICE_RUN, SPAN_RUN

QUESTION = "Where does the otter live?"


@pytest.fixture
def documents(tmp_path, monkeypatch, span_reader):
    monkeypatch.setattr(ask, "load_reader", lambda runs: span_reader)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs" / "lynx.txt").write_text("The lynx lives in Oslo.")
    (tmp_path / "docs" / "zoo.md").write_text("The heron lives in Cairo.\nThe otter lives in Lima.")
    return "docs"


def test_json_has_one_line_for_each_distinct_answer(mmn, documents):
    records = list(map(json.loads, mmn("ask", QUESTION, documents, "--json", "--top_k=3").splitlines()))
    probabilities = [record.pop("probability") for record in records]
    location = {"path": "docs/zoo.md", "line": 2, "start": 45, "end": 49}
    assert records[0] == {"answer": "Lima", **location, "sentence": "The otter lives in Lima."}
    assert len({record["answer"] for record in records}) == 3
    assert probabilities == sorted(probabilities, reverse=True) and sum(probabilities) <= 1


def test_a_question_without_a_matching_word_has_no_answer(mmn, documents):
    assert mmn("ask", "Who painted Guernica?", documents, "--json") == ""
    assert mmn("ask", "Who is it?", documents) == "No answer found.\n"


def test_force_answer_overrides_abstention(mmn, tmp_path, span_run_copy):
    calibration = Calibration(no_answer_scale=0.05, no_answer_bias=5.0)
    dataclasses.replace(Run.find(span_run_copy), can_abstain=True, calibration=calibration).save()
    (tmp_path / "a.txt").write_text("The lynx lives in Oslo. The otter lives in Lima.")
    arguments = ["ask", QUESTION, tmp_path / "a.txt", f"--model={span_run_copy}", "--json"]
    assert mmn(*arguments) == ""
    assert json.loads(mmn(*arguments, "--force_answer"))["answer"] == "Lima"


def test_a_terminal_gets_a_highlight_and_no_control_character_from_a_document(mmn, tmp_path, monkeypatch):
    (tmp_path / "a\x1b[2J.txt").write_text("The otter\x1b]0;x\x07 lives\r\nin Lima\x9b\u202e.", newline="")
    monkeypatch.setattr(ask, "load_reader", lambda runs: PatternReader("Lima"))
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert mmn("ask", QUESTION, tmp_path).splitlines() == [
        rf"Lima  ({tmp_path}/a\x1b[2J.txt:2, probability 80.0%)",
        "    The otter\\x1b]0;x\\x07 lives in \x1b[1;4mLima\x1b[0m\\x9b\\u202e.",
    ]


def test_characters_that_the_output_encoding_lacks_are_escaped(tmp_path, monkeypatch):
    (tmp_path / "a.txt").write_text("The otter lives in Malmö.")
    monkeypatch.setattr(ask, "load_reader", lambda runs: PatternReader("Malmö"))
    monkeypatch.setattr(sys, "stdout", output := io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert main(["ask", QUESTION, str(tmp_path)]) == 0
    assert output.buffer.getvalue().startswith(rb"Malm\xf6  (")


def test_without_a_question_each_input_line_is_answered(mmn, documents, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO(f"\ufeff{QUESTION}\r\n\nWhere does the lynx live?"))
    records = map(json.loads, mmn("ask", documents, "--json").splitlines())
    expected = [(QUESTION, "Lima"), ("Where does the lynx live?", "Oslo")]
    assert [(record["question"], record["answer"]) for record in records] == expected


def test_an_invalid_question_does_not_end_a_terminal_session(documents, monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", io.StringIO(f"{'word ' * 300}\n{QUESTION}\n"))
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    assert main(["ask", documents]) == 0
    printed = capsys.readouterr()
    assert "exceeds the maximum length" in printed.err and printed.out.startswith("Lima  (docs/zoo.md:2,")


def test_input_errors_name_the_cause_and_do_not_import_tensorflow(tmp_path):
    calls = {
        "name a file or directory": [QUESTION],
        "the question is empty": ["", "."],
        "'absent': no such file": [QUESTION, "absent", f"--model={SPAN_RUN}"],
        "needs a span model": [QUESTION, ".", f"--model={CHOICE_RUN}"],
        "no readable text": [QUESTION, str(tmp_path)],
    }
    script = (
        "import sys; from mmn_tf.cli.main import main; "
        f"print([main(['ask', *call]) for call in {list(calls.values())}], 'tensorflow' in sys.modules)"
    )
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.stdout == f"{[2] * len(calls)} False\n"
    for message, line in zip(calls, process.stderr.splitlines(), strict=True):
        assert message in line
