"""Reads and validates the examples of a DATA argument."""

import functools
import hashlib
import logging
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from mmn_tf.datasets import data_argument
from mmn_tf.datasets.data_argument import Data
from mmn_tf.datasets.error_report import ErrorReport
from mmn_tf.datasets.validation import validate_fields
from mmn_tf.errors import UserError
from mmn_tf.example import Example, Record
from mmn_tf.records.fields import format_columns_hint, resolve_fields
from mmn_tf.records.read_options import DEFAULT_READ_OPTIONS, ReadOptions, normalize_name, parse_columns
from mmn_tf.tasks import TASKS, infer_task

type Labelled = bool | Literal["optional"]

_logger = logging.getLogger(__name__)


class ParsedRecord(NamedTuple):
    example: Example
    record: Record


def stream_records(
    data: Data,
    task: str | None,
    labelled: Labelled,
    default_split: str = "",
    read_options: ReadOptions = DEFAULT_READ_OPTIONS,
    log_warnings: bool = True,
) -> Iterator[ParsedRecord]:
    """Yields the valid records in order, then raises UserError if any was invalid, with a line for each.

    Args:
        data: A name such as `race:dev`, a path, `-` for standard input, or records in memory.
        task: The model's task, or None to infer it from each record.
        labelled: If True, each record needs an answer and a unique id. If False, answers are ignored. If "optional",
            answers are read where given, and an invalid one is a warning.
        default_split: The split to read from a RACE directory or archive that has several.
        read_options: How a user's file is parsed.
        log_warnings: False for a second pass over the same data.
    """
    read_options = DEFAULT_READ_OPTIONS if data_argument.is_named(data) else read_options
    read_records = functools.partial(data_argument.read_records, data, task, default_split, read_options)
    label_parsers = {each: each.create_label_parser(read_records, read_options) for each in TASKS.values()}
    columns = read_options.columns
    errors, label_warnings = ErrorReport(columns), ErrorReport(columns)
    seen_ids: set[str] = set()
    seen_names: dict[str, None] = {}
    number = 0
    for number, record in enumerate(read_records(), 1):
        try:
            if columns and isinstance(record.fields, dict):
                seen_names |= dict.fromkeys(record.fields)
            fields = resolve_fields(record.fields, columns)
            example = validate_fields(fields, number, task)
            label_parser = label_parsers[infer_task(example)]
            if labelled == "optional":
                try:
                    example = label_parser.add_optional_label(example, record, fields)
                except UserError as error:
                    label_warnings.add(number, record, error)
            elif labelled:
                example = label_parser.add_label(example, record, fields)
                if str(example.id) in seen_ids:
                    raise UserError("has the same id as an earlier record")
                seen_ids.add(str(example.id))
        except (UserError, RecursionError) as error:
            errors.add(number, record, error)
        else:
            yield ParsedRecord(example, record)

    name = "standard input" if data == "-" else str(data)
    if seen_names:
        _check_mapped_names(name, columns, list(seen_names))
    if errors:
        raise UserError("\n".join(errors.format_lines()))
    if not number:
        raise UserError(f"{name}: contains no questions")
    for label_parser in label_parsers.values() if log_warnings else ():
        for warning in label_parser.list_warnings():
            _logger.warning("%s: %s.", name, warning)
    if log_warnings and label_warnings:
        _logger.warning(
            "Ignored %d invalid answer(s):\n%s", len(label_warnings), "\n".join(label_warnings.format_lines())
        )


def stream_examples(
    data: Data,
    task: str | None,
    labelled: Labelled,
    default_split: str = "",
    read_options: ReadOptions = DEFAULT_READ_OPTIONS,
) -> Iterator[Example]:
    """Yields only the examples of `stream_records`."""
    return (example for example, _ in stream_records(data, task, labelled, default_split, read_options))


def read_examples(
    data: Data, task: str | None, default_split: str = "", read_options: ReadOptions = DEFAULT_READ_OPTIONS
) -> list[Example]:
    """Returns all examples, with their labels."""
    return list(stream_examples(data, task, True, default_split, read_options))


def split_by_passage(
    examples: list[Example], dev_fraction: float = 0.1, allow_empty: bool = False
) -> tuple[list[Example], list[Example]]:
    """Returns (train, dev). The dev passages depend on neither the order of the examples nor a seed.

    `dev` has at least one passage. `train` is empty only with `allow_empty`.
    """

    def hash_passage(example: Example) -> bytes:
        return hashlib.sha256(" ".join(example.passage.lower().split()).encode()).digest()

    hashes = sorted(set(map(hash_passage, examples)))
    if len(hashes) < 2 and not allow_empty:
        raise UserError("the training data has only one passage, so none can be held out; give --dev_data")
    dev_hashes = set(hashes[: max(1, round(dev_fraction * len(hashes)))])
    return (
        [example for example in examples if hash_passage(example) not in dev_hashes],
        [example for example in examples if hash_passage(example) in dev_hashes],
    )


def compute_data_checksum(examples: Iterable[Example]) -> str:
    """Returns a checksum of the texts, the answers and their order."""
    digest = hashlib.sha256()
    for example in examples:
        label = f"{example.label} {example.answer_start}"
        digest.update(
            "\0".join((example.passage, example.question, *example.options, *example.answers, label)).encode()
        )
    return digest.hexdigest()


def _check_mapped_names(source_name: str, columns: str, names: list[str]) -> None:
    """Raises UserError if `--columns` has a name that no record has."""
    normalized_names = set(map(normalize_name, names))
    for field, mapped_names in parse_columns(columns).items():
        for mapped_name in mapped_names:
            if normalize_name(mapped_name) not in normalized_names:
                raise UserError(f"{source_name}: has no field {mapped_name!r}; {format_columns_hint(names, [field])}")
