"""Adds labels to the multiple-choice examples of one data source."""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Callable, Iterable

from mmn_tf.errors import UserError
from mmn_tf.example import Example, Record
from mmn_tf.records.fields import Fields, resolve_fields
from mmn_tf.records.options import collect_options
from mmn_tf.records.read_options import ReadOptions
from mmn_tf.tasks.choice.labels import AnswerStyle, get_option_answer, infer_answer_style, parse_option_label
from mmn_tf.tasks.task import LabelParser


class OptionLabelParser(LabelParser):
    """Sets `label`, and RACE's `level`. It calls `read_records` at most once, and only for an ambiguous answer."""

    def __init__(self, read_records: Callable[[], Iterable[Record]], read_options: ReadOptions) -> None:
        self._read_records, self._read_options = read_records, read_options

    def add_label(self, example: Example, record: Record, fields: Fields) -> Example:
        label = parse_option_label(
            fields,
            example.options,
            collect_options(fields).labels,
            self._read_options.label_base,
            lambda: AnswerStyle.LETTER if record.has_letter_answer else self._file_style,
        )
        level = re.match("middle|high", str(fields.get("example_id", "")))
        return dataclasses.replace(example, label=label, level=level[0] if level else "")

    def add_optional_label(self, example: Example, record: Record, fields: Fields) -> Example:
        return self.add_label(example, record, fields) if get_option_answer(fields) else example

    def list_warnings(self) -> list[str]:
        return []

    @functools.cached_property
    def _file_style(self) -> AnswerStyle | None:
        styles = set()
        for record in self._read_records():
            with contextlib.suppress(UserError, RecursionError):  # The main pass reports invalid records.
                fields = resolve_fields(record.fields, self._read_options.columns)
                options = list(map(str, collect_options(fields).values))
                if answer := get_option_answer(fields):
                    styles.add(infer_answer_style(answer, options))
        styles.discard(None)
        return styles.pop() if len(styles) == 1 else None
