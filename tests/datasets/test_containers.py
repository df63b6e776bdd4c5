"""Workbooks, Parquet, compression, archives, encodings and standard input."""

import bz2
import csv
import datetime
import gzip
import io
import json
import lzma
import random
import sys
import tarfile

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from mmn_tf.datasets import sources
from mmn_tf.errors import UserError
from mmn_tf.example import Example
from mmn_tf.records.read_options import ReadOptions
from tests.helpers import EXAMPLES

HEADER = ["passage", "question", "A", "B", "answer"]
ROW = ["Café.", "Where?", "x", "y", "B"]
EXAMPLE = Example("1", "Café.", "Where?", ("x", "y"), 1)


def read_examples(data, **read_options):
    return sources.read_examples(str(data), None, read_options=ReadOptions(**read_options))


def make_workbook(rows):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    return workbook


def serialize_rows(suffix, rows):
    """Returns the bytes of a file with `HEADER` and `rows`, written by the format's usual library."""
    file, records = io.BytesIO(), [dict(zip(HEADER, row, strict=True)) for row in rows]
    if suffix == "xlsx":
        make_workbook([HEADER, *rows]).save(file)
    elif suffix == "parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), file, row_group_size=3)
    elif suffix == "jsonl":
        file.write("".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records).encode())
    elif suffix == "json":
        file.write(json.dumps(records, indent=1, ensure_ascii=False).encode())
    else:
        text = io.StringIO()
        csv.writer(text, delimiter="\t" if suffix == "tsv" else ",").writerows([HEADER, *rows])
        file.write(text.getvalue().encode())
    return file.getvalue()


def set_standard_input(monkeypatch, content):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "json", "xlsx", "parquet"])
@pytest.mark.parametrize("seed", range(3))
def test_random_texts_round_trip_through_file_compression_and_standard_input(suffix, seed, tmp_path, monkeypatch):
    rng = random.Random(seed)
    rows = [
        [*("w" + "".join(rng.choices("ab é𝄞,;'\"\n|", k=12)) for _ in range(4)), rng.choice("AB")] for _ in range(8)
    ]
    expected = [Example(str(n), *row[:2], tuple(row[2:4]), "AB".index(row[4])) for n, row in enumerate(rows, 1)]
    content = serialize_rows(suffix, rows)
    for extension, compress in {"": bytes, ".GZ": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress}.items():
        path = tmp_path / f"in.{suffix}{extension}"
        path.write_bytes(compress(content))
        assert read_examples(path) == expected
    set_standard_input(monkeypatch, content)
    assert read_examples("-") == read_examples("-") == expected


def test_standard_input_errors_name_it(monkeypatch):
    set_standard_input(monkeypatch, gzip.compress(serialize_rows("jsonl", [ROW, ["", *ROW[1:]]])))
    with pytest.raises(UserError, match=r"^standard input: line 2: the passage is empty$"):
        read_examples("-")


@pytest.mark.parametrize("name", ["in.csv", "in.jsonl", "in.json", "articles/in.txt"])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encoding_needs_flag(name, encoding, tmp_path):
    path = tmp_path / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(serialize_rows(path.suffix[1:].replace("txt", "json"), [ROW]).decode().encode(encoding))
    data = tmp_path / name.partition("/")[0]
    with pytest.raises(UserError, match=r"is not UTF-8 text.*--encoding="):
        read_examples(data)
    assert read_examples(data, encoding=encoding) == [EXAMPLE]


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_empty_passage_cell_repeats_passage_above(suffix, tmp_path):
    continuation, empty_row = ["", *ROW[1:]], [""] * 5
    path = tmp_path / f"in.{suffix}"
    path.write_bytes(serialize_rows(suffix, [ROW, empty_row, continuation, ["Up.", *empty_row[1:]], continuation]))
    assert [example.passage for example in read_examples(path)] == ["Café.", "Café.", "Up."]
    for rows, message in [
        ([continuation], "2: the passage is empty"),
        ([ROW, HEADER, continuation], "4: the passage is empty"),
        ([["Up.", *empty_row[1:]], ROW], "2: the question is empty"),
        ([ROW, ["Up.", *empty_row[1:]]], "3: the question is empty"),
    ]:
        path.write_bytes(serialize_rows(suffix, rows))
        with pytest.raises(UserError, match=message):
            read_examples(path)


def test_workbook_with_title_merged_cells_and_other_sheets(tmp_path):
    workbook, path = make_workbook([["Quiz"], [], HEADER, [*ROW, None, "a note"], ROW]), tmp_path / "in.xlsx"
    workbook.active.merge_cells("A4:A5")
    workbook.create_sheet("Notes", 0).append(["Read this first"])
    workbook.save(path)
    assert [example.passage for example in read_examples(path)] == ["Café."] * 2
    second_sheet = workbook.create_sheet("Week 2")
    for row in (HEADER, ROW):
        second_sheet.append(row)
    workbook.save(path)
    with pytest.raises(UserError, match="has questions in the sheets 'Sheet', 'Week 2'; name one"):
        read_examples(path)
    assert read_examples(f"{path}:Week 2") == [EXAMPLE]


@pytest.mark.parametrize(
    ("value", "number_format", "expected"),
    [
        (1931, "General", "1931"),
        (0.1 + 0.2, "General", "0.3"),
        (0.5, "0%", "50%"),
        (2.5, "0", "3"),
        (1200.5, '"$"#,##0.00_);\\("$"#,##0.00\\)', "$1,200.50"),
        (3, "#,##0\\ [$€-407]", "3 €"),
        (7, "000", "007"),
        (False, "General", "False"),
        (datetime.datetime(2019, 3, 4), "d-mmm", "2019-03-04"),
        (datetime.time(9, 30), "h:mm", "09:30"),
        ("a_x000D_\nb", "General", "a\r\nb"),
    ],
)
def test_typed_cells_become_text(value, number_format, expected, tmp_path):
    workbook = make_workbook([HEADER, [*ROW[:2], value, *ROW[3:]]])
    workbook.active["C2"].number_format = number_format
    workbook.save(tmp_path / "in.xlsx")
    assert read_examples(tmp_path / "in.xlsx")[0].options == (expected, "y")


@pytest.mark.parametrize(("value", "message"), [("=A2", "formula without a stored result"), ("#REF!", "error value")])
def test_unevaluated_cell_is_rejected_only_in_field_column(value, message, tmp_path):
    path = tmp_path / "in.xlsx"
    make_workbook([[*HEADER, "notes"], [*ROW, value], [value, *ROW[1:]]]).save(path)
    with pytest.raises(UserError, match=f"^[^\n]*row 3: column 'passage' has [^\n]*{message}[^\n]*$"):
        read_examples(path)


def test_hugging_face_squad_as_parquet(tmp_path):
    record = {"id": "q", "context": "Oslo, Oslo", "question": "?", "answers": {"text": ["Oslo"], "answer_start": [6]}}
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([record]), tmp_path / "in.parquet")
    assert read_examples(tmp_path / "in.parquet") == [Example("q", "Oslo, Oslo", "?", (), None, ("Oslo",), 6)]


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "csv.gz", "jsonl.xz", "tar", "tar.gz"])
def test_truncated_file_is_rejected(suffix, tmp_path):
    path = tmp_path / f"in.{suffix}"
    if suffix.startswith("tar"):
        with tarfile.open(path, "w:gz" if suffix == "tar.gz" else "w", format=tarfile.USTAR_FORMAT) as archive:
            for index in range(8):
                content = serialize_rows("json", [ROW])
                member = tarfile.TarInfo(f"{index}.txt")
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    else:
        inner_suffix, _, compression = suffix.partition(".")
        compress = {"": bytes, "gz": gzip.compress, "xz": lzma.compress}[compression]
        path.write_bytes(compress(serialize_rows(inner_suffix, [ROW] * 8)))
    content = path.read_bytes()
    assert len(read_examples(path)) == 8
    data_length = 8 * 1024 if suffix == "tar" else len(content)  # A tar file ends with padding.
    for length in (*random.Random(0).sample(range(data_length), 15), min(2048, data_length - 1)):
        path.write_bytes(content[:length])
        with pytest.raises(UserError, match=r"^[^\n]*$"):
            read_examples(path)


def test_example_quiz_has_balanced_keys_and_usable_dev_split():
    examples = read_examples(EXAMPLES / "quiz.csv")
    assert all(0.3 < sum(example.label == label for example in examples) / len(examples) < 0.37 for label in range(3))
    assert len(sources.split_by_passage(examples)[1]) >= 30
