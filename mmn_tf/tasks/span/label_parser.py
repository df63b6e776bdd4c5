"""Adds labels to the span examples of one data source."""

import contextlib
import dataclasses

from mmn_tf.errors import UserError
from mmn_tf.example import Example, Record
from mmn_tf.records.fields import Fields
from mmn_tf.tasks.span.labels import has_span_answer, is_unanswerable, parse_span_answers, parse_span_label
from mmn_tf.tasks.task import LabelParser


class SpanLabelParser(LabelParser):
    """Sets `answers` and `answer_start`, or `is_impossible`. An optional answer need not occur in the passage."""

    def __init__(self) -> None:
        self._corrected_offset_count = 0

    def add_label(self, example: Example, record: Record, fields: Fields) -> Example:
        if is_unanswerable(fields, example.passage):
            return dataclasses.replace(example, is_impossible=True)
        span = parse_span_label(fields, example.passage)
        self._corrected_offset_count += span.is_offset_corrected
        return dataclasses.replace(example, answers=span.answers, answer_start=span.start)

    def add_optional_label(self, example: Example, record: Record, fields: Fields) -> Example:
        if is_unanswerable(fields, example.passage):
            return self.add_label(example, record, fields)
        if not has_span_answer(fields):
            return example
        answers, _ = parse_span_answers(fields, example.passage)
        with contextlib.suppress(UserError):
            return self.add_label(example, record, fields)
        return dataclasses.replace(example, answers=answers)

    def list_warnings(self) -> list[str]:
        count = self._corrected_offset_count
        return [f"corrected {count} answer_start offset(s) to the answer's nearest occurrence"] if count else []
