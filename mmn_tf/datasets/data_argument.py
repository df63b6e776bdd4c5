"""Resolves a DATA argument, a data set's name, a path or a sequence of rows, to its records."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mmn_tf.config import SPAN
from mmn_tf.datasets import synthetic, tfds
from mmn_tf.datasets.readers import race_reader
from mmn_tf.datasets.readers.csv_reader import read_csv_records
from mmn_tf.datasets.readers.input_file import STANDARD_INPUT, InputFile, parse_path
from mmn_tf.datasets.readers.json_reader import read_json_records
from mmn_tf.datasets.readers.memory_reader import InMemoryData
from mmn_tf.errors import UserError
from mmn_tf.example import Record
from mmn_tf.records.read_options import DEFAULT_READ_OPTIONS, ReadOptions
from mmn_tf.storage import files

type Data = str | InMemoryData

_NAMED_SPLITS = {
    "race": race_reader.SPLITS,
    "race-middle": race_reader.SPLITS,
    "race-high": race_reader.SPLITS,
    "squad": ("train", "dev"),
    "squad2": ("train", "dev"),
    "sample": tuple(synthetic.SPLIT_SIZES),
}
_LOCAL_PATHS = {"race": "RACE/{split}", "squad": "squad/{split}-v1.1.json", "squad2": "squad2/{split}-v2.0.json"}
_SELECTORS = (r"(?i)(.+?\.xls[xm]):(.+)", f"(.+):({'|'.join(race_reader.SPLITS)})")


def resolve_data(data: Any, name: str = "data") -> Data:
    """Converts the Python argument `name`, which may be any path or any sequence of records."""
    return os.fspath(data) if isinstance(data, str | os.PathLike) else InMemoryData(data, name)


def is_named(data: Data) -> bool:
    return isinstance(data, str) and ":" in data and data.partition(":")[0] in _NAMED_SPLITS


def get_local_path(data: Data) -> Path | None:
    """Returns the path that a split of RACE or SQuAD has in the data directory, or None for any other data."""
    name, _, split = str(data).partition(":")
    if not is_named(data) or name == "sample" or split not in _NAMED_SPLITS[name]:
        return None
    return files.get_data_directory() / _LOCAL_PATHS[name.partition("-")[0]].format(split=split)


def get_source_path(data: str) -> Path | None:
    """Returns the file or directory that `data` is read from, or None for a named data set."""
    return None if is_named(data) else _split_selector(data)[0]


def read_records(data: Data, task: str | None, default_split: str, read_options: ReadOptions) -> Iterator[Record]:
    if isinstance(data, InMemoryData):
        return data.read_records()
    if not is_named(data):
        return _read_path(*_split_selector(data), default_split, read_options)
    name, _, split = data.partition(":")
    if split not in _NAMED_SPLITS[name]:
        raise UserError(f"{data}: {name} has the splits {', '.join(_NAMED_SPLITS[name])}")
    if (path := get_local_path(data)) is None:
        return (Record(data, fields) for fields in synthetic.generate_records(split, task or SPAN))
    family, _, level = name.partition("-")
    records = _read_path(path if path.exists() else tfds.fetch_split(family, split), "", "", DEFAULT_READ_OPTIONS)
    return (
        record
        for record in records
        if not level or not isinstance(record.fields, dict) or record.fields.get("example_id", "").startswith(level)
    )


def _split_selector(data: str) -> tuple[Path, str]:
    """Splits `ARCHIVE:SPLIT` or `WORKBOOK:SHEET`, unless a file has that whole name."""
    if not os.path.exists(parse_path(data)):
        for pattern in _SELECTORS:
            if match := re.fullmatch(pattern, data):
                return parse_path(match[1]), match[2]
    return parse_path(data), ""


def _read_path(path: Path, selector: str, default_split: str, read_options: ReadOptions) -> Iterator[Record]:
    if path != STANDARD_INPUT and not os.path.exists(path):
        raise UserError(f"{path}: no such file or directory (named data looks like race:dev, squad:dev or sample:dev)")
    with files.translate_read_errors(path):
        if race_reader.is_race_source(path):
            yield from race_reader.read_race_records(path, read_options.codec, selector, default_split)
        else:
            source = InputFile.from_path(path, read_options.codec)
            with files.translate_decode_errors(source.name, source.codec):
                yield from _read_file(source, selector, read_options.columns)


def _read_file(source: InputFile, selector: str, columns: str) -> Iterator[Record]:
    # openpyxl and pyarrow are slow to import, so they are imported only for their own formats.
    if source.suffix in (".xlsx", ".xlsm"):
        from mmn_tf.datasets.readers.xlsx_reader import read_xlsx_records

        return read_xlsx_records(source, columns, selector)
    if selector:
        raise UserError(f"{source.name}: has no splits; remove :{selector}, which applies to a directory or an archive")
    match source.suffix:
        case ".parquet":
            from mmn_tf.datasets.readers.parquet_reader import read_parquet_records

            return read_parquet_records(source)
        case ".json" | ".jsonl" | ".ndjson":
            return read_json_records(source)
        case ".txt" if source.starts_with_json():  # One of RACE's articles, or standard input.
            return read_json_records(source)
        case ".csv" | ".tsv" | ".tab" | ".txt":
            return read_csv_records(source, columns)
    raise UserError(
        f"{source.name}: has an unsupported file type; save it as .jsonl, .json, .csv, .tsv, .xlsx or .parquet"
    )
