"""The inputs and result files of `mmn predict`."""

import csv
import datetime
import io
import json
import random
import sys
import zipfile

import openpyxl
import pytest

from mmn_tf.cli import predict
from mmn_tf.datasets.sources import read_examples
from mmn_tf.tasks.choice.answer import ChoiceAnswer
from mmn_tf.tasks.span.answer import SpanAnswer
from tests.helpers import CHOICE_RUN, EXAMPLES, ROOT, SPAN_RUN, write_lines

PASSAGE = "The lynx lives in Oslo. The otter lives in Lima."
QUESTION = "Where does the otter live?"
CHOICE_COLUMNS = ["predicted_letter", "predicted_text", "predicted_probability", "agrees_with_key"]


class StubReader:
    """Picks option B with probability 0.75, or the passage's last four characters."""

    def stream(self, examples, **_):
        for example in examples:
            length = len(example.passage)
            span = SpanAnswer(example.passage[-4:], length - 4, length, 0.5)
            yield example, ChoiceAnswer(example.options[1], 1, [0.25, 0.75]) if example.options else span


@pytest.fixture
def stub_reader(monkeypatch):
    monkeypatch.setattr(predict, "load_reader", lambda runs, eager=False: StubReader())


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_csv(name, rows, encoding="utf-8"):
    with open(name, "w", newline="", encoding=encoding) as file:
        csv.writer(file).writerows(rows)


def read_table(name):
    if name.endswith(".xlsx"):
        return [
            ["" if value is None else str(value) for value in row] for row in openpyxl.load_workbook(name).active.values
        ]
    with open(name, newline="", encoding="utf-8-sig") as file:
        return list(csv.reader(file, delimiter="\t" if name.endswith(".tsv") else ","))


def test_result_table_matches_json_output_of_real_model(mmn):
    rows = [
        ["Text", "Stem", "W", "X", "Key"],
        [PASSAGE + " Café.", QUESTION, "Oslo", "Lima", 2],
        ["", QUESTION, "Lima", "Oslo", 2],
    ]
    write_csv("in.csv", rows, "cp1252")
    data_flags = ["--columns=passage=Text,question=Stem,options=W+X,answer=Key", "--label_base=1", "--encoding=cp1252"]
    mmn("predict", CHOICE_RUN, "--input=in.csv", "--output=out.jsonl", *data_flags)
    mmn("predict", CHOICE_RUN, "--input=in.csv", "--output=out.xlsx", *data_flags)
    with open("out.jsonl") as file:
        expected_probabilities = [max(json.loads(line)["probabilities"]) for line in file]
    _, *results = read_table("out.xlsx")
    assert [(row[5], row[6], row[8]) for row in results] == [("B", "Lima", "True"), ("A", "Lima", "False")]
    assert [float(row[7]) for row in results] == pytest.approx(expected_probabilities, abs=1e-6)
    assert json.loads(mmn("score", "out.jsonl", "--data=in.csv", "--json", *data_flags))["accuracy"] == 50


@pytest.mark.parametrize("output", ["out.csv", "out.tsv", "out.xlsx"])
def test_result_table_keeps_all_input_columns(output, mmn, stub_reader):
    rows = [
        ["", "Note", "Context", "Question", "A", "B", "Answer", "Note"],
        ["0", "007", "Café,\n𝄞", "Q1", "x", "y", "B", "n"],
        ["1", "", "", "Q2", "x", "z", "x", ""],
        ["2", "", "Up.", "Q3", "x", "y", "", ""],
    ]
    write_csv("in.csv", rows)
    mmn("predict", CHOICE_RUN, "--input=in.csv", f"--output={output}")
    results = [CHOICE_COLUMNS, ["B", "y", "0.75", "True"], ["B", "z", "0.75", "False"], ["B", "y", "0.75", ""]]
    assert read_table(output) == [row + result for row, result in zip(rows, results, strict=True)]
    mmn("predict", CHOICE_RUN, f"--input={output}", "--output=again.csv")
    assert read_table("again.csv")[0][8:] == [*CHOICE_COLUMNS, *(f"{name}_2" for name in CHOICE_COLUMNS)]


def test_span_result_table_from_records_with_different_fields(mmn, stub_reader, tmp_path):
    record = {"passage": "In Oslo", "question": "?"}
    write_lines(tmp_path / "in.jsonl", [record | {"answer": "the oslo"}, record | {"tags": ["é"], "answer": "In"}])
    mmn("predict", SPAN_RUN, "--input=in.jsonl", "--output=out.csv")
    assert read_table("out.csv") == [
        [*record, "answer", "tags", "predicted_start", "predicted_end", *CHOICE_COLUMNS[1:]],
        ["In Oslo", "?", "the oslo", "", "3", "7", "Oslo", "0.5", "True"],
        ["In Oslo", "?", "In", '["é"]', "3", "7", "Oslo", "0.5", "False"],
    ]
    mmn("predict", SPAN_RUN, "--passage=In Oslo", "--question=?", "--output=out.csv")
    assert read_table("out.csv")[1] == ["In Oslo", "?", "3", "7", "Oslo", "0.5"]


@pytest.mark.parametrize("seed", range(5))
def test_formula_like_cells_stay_text_and_round_trip(seed, mmn, stub_reader):
    rng = random.Random(seed)
    prefixes = ["=", "+", "-", "@", "'=", "'", "\t=", "#N/A", "\x01\r\n"]
    rows = [[*(rng.choice(prefixes) + rng.choice(["SUM(1)", "5"]) for _ in range(4)), "(A)", "=1"] for _ in range(20)]
    write_csv("in.csv", [["passage", "question", "A", "B", "answer", "=notes"], *rows])
    for output in ("out.csv", "out.xlsx"):
        mmn("predict", CHOICE_RUN, "--input=in.csv", f"--output={output}")
        assert read_examples(output, None) == read_examples("in.csv", None)
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for row in read_table("out.csv") for cell in row)
    assert b"<f>" not in zipfile.ZipFile("out.xlsx").read("xl/worksheets/sheet1.xml")


def test_workbook_result_keeps_cell_types(mmn, stub_reader):
    workbook, row = openpyxl.Workbook(), ["Up.", "?", 0.5, -3, datetime.datetime(2020, 1, 2)]
    workbook.active.append(["passage", "question", "A", "B", "due"])
    workbook.active.append(row)
    workbook.active["C2"].number_format = "0%"
    workbook.save("in.xlsx")
    mmn("predict", CHOICE_RUN, "--input=in.xlsx", "--output=out.xlsx")
    cells = openpyxl.load_workbook("out.xlsx").active[2]
    assert ([cell.value for cell in cells], cells[2].number_format) == ([*row, "B", "-3", 0.75], "0%")


def test_standard_input_is_validated_and_answered(mmn, stub_reader, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO((EXAMPLES / "quiz.csv").read_bytes())))
    assert (
        mmn("predict", CHOICE_RUN, "--input=-") == mmn("predict", CHOICE_RUN, f"--input={EXAMPLES / 'quiz.csv'}") != ""
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_passage_file_keeps_line_endings(encoding, mmn, stub_reader, tmp_path):
    (tmp_path / "p.txt").write_bytes("Café\r\nin Oslo".encode(encoding))
    flag = f"--encoding={encoding.removesuffix('-sig')}"
    result = json.loads(mmn("predict", SPAN_RUN, "--passage_file=p.txt", "--question=?", flag))
    assert (result["answer"], result["start"]) == ("Oslo", 9)


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        (b"Up.", ["--passage=p.txt"], "is the path of a file; use --passage_file"),
        (b"Up.", ["--passage=Up.", "--passage_file=p.txt"], "not both"),
        (b"Up.", ["--passage_file=p.txt", "--output=p.txt"], "same file as --passage_file"),
        (b"Up.", ["--passage_file=missing.txt"], "missing.txt: cannot be read"),
        (b"Up.", ["--passage_file=p.txt", "--output=out.parquet"], "cannot write .parquet"),
        (b"Caf\xe9", ["--passage_file=p.txt"], "--encoding="),
        (b"U\0p\0", ["--passage_file=p.txt"], "NUL characters"),
        (b" " * 500_001 + b"Up.", ["--passage_file=p.txt"], "500,000 characters"),
        (b"wordwordword " * 3000, ["--passage_file=p.txt", "--output=out.xlsx"], "at most 32,767 characters"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_single_question_exits_2(content, arguments, message, mmn, tmp_path):
    (tmp_path / "p.txt").write_bytes(content)
    (line,) = mmn("predict", SPAN_RUN, "--question=?", *arguments, status=2).splitlines()
    assert message in line
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("p.txt", content)]


def make_deflate64_zip():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("dev/1.txt", "{}")
    content = bytearray(file.getvalue())
    content[8] = content[content.index(b"PK\x01\x02") + 10] = 9  # The method, in the local and central headers.
    return bytes(content)


def make_record(options):
    return b'{"passage": "Up.", "question": "?", "options": %s}' % options


INVALID_FILES = {
    "encrypted.zip": (ROOT / "tests/fixtures/layouts/encrypted.zip").read_bytes(),
    "deflate64.zip": make_deflate64_zip(),
    "nested-objects.jsonl": make_record(b'{"options": ' * 3000 + b"[]" + b"}" * 3000),
    "nested-lists.jsonl": make_record(b"[" * 3000 + b"]" * 3000),
    "nested-beyond-parser.json": make_record(b"[" * 300_000 + b"]" * 300_000),
    "nested-cell.csv": b"passage,question,options\nUp.,?," + b"[" * 3000 + b"'a'" + b"]" * 3000,
    "400-digits.jsonl": make_record(b"[1, %s]" % (b"9" * 400)),
    "5000-digits.json": make_record(b"[1, %s]" % (b"9" * 5000)),
}


@pytest.mark.parametrize("name", INVALID_FILES)
def test_invalid_file_exits_2_with_one_line(name, mmn, tmp_path):
    (tmp_path / name).write_bytes(INVALID_FILES[name])
    (line,) = mmn("predict", CHOICE_RUN, f"--input={name}", status=2).splitlines()
    assert line.startswith(f"mmn: {name}") and len(line) < 200
