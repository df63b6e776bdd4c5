"""Lays out a result table: the input's own columns, followed by the prediction."""

import collections
import json
from collections.abc import Iterable
from typing import Any

from mmn_tf.datasets.csv_escaping import RESULT_MARKER_COLUMN
from mmn_tf.datasets.sources import ParsedRecord
from mmn_tf.errors import UserError
from mmn_tf.example import Record
from mmn_tf.tasks.task import Answer, Task

type _ColumnKey = tuple[str, int]  # A name and its occurrence index, since a table may repeat a name.


class ResultTable:
    """The columns of a result file.

    Args:
        parsed_records: All input records, which are consumed to collect their columns.
        task: The model's task.
        top_k: If above 1, adds the task's columns for alternative answers.

    Attributes:
        header: The column names. A prediction column whose name is in use gets a numeric suffix.
        row_count: The number of records.
        max_cell_length: The length of the longest input cell.
    """

    def __init__(self, parsed_records: Iterable[ParsedRecord], task: Task, top_k: int = 1) -> None:
        self._task = task
        self._input_columns: dict[_ColumnKey, None] = {}
        self.row_count = self.max_cell_length = 0
        has_keys = False
        for example, record in parsed_records:
            cells = _get_cells(record)
            self._input_columns |= dict.fromkeys(cells)
            self.max_cell_length = max(self.max_cell_length, *(len(str(value)) for value in cells.values()))
            self.row_count += 1
            has_keys = has_keys or bool(task.get_correct_answers(example))
        self._result_columns = [
            *task.position_columns,
            "predicted_text",
            RESULT_MARKER_COLUMN,
            *(["no_answer_probability"] if task.can_abstain else []),
            *(["agrees_with_key"] if has_keys else []),
            *(task.alternative_columns if top_k > 1 else []),
        ]
        input_names, suffix, number = [name for name, _ in self._input_columns], "", 1
        while any(name + suffix in input_names for name in self._result_columns):
            number += 1
            suffix = f"_{number}"
        self.header = [*input_names, *(name + suffix for name in self._result_columns)]

    def make_row(self, parsed_record: ParsedRecord, answer: Answer) -> list[Any]:
        """Returns a value for each column, with None for an empty cell."""
        example, record = parsed_record
        results = answer.as_cells() | {
            "predicted_text": answer.answer,
            RESULT_MARKER_COLUMN: round(answer.probability, 6),
        }
        if self._task.get_correct_answers(example):
            metrics = self._task.compute_example_metrics(example, answer.prediction)
            results["agrees_with_key"] = bool(metrics[self._task.exact_metric])
        return [*map(_get_cells(record).get, self._input_columns), *map(results.get, self._result_columns)]


def _get_cells(record: Record) -> dict[_ColumnKey, Any]:
    """Returns a record's values as written. A list or an object becomes JSON."""
    cells: dict[_ColumnKey, Any] = {}
    name_counts: collections.Counter[str] = collections.Counter()
    for name, value in record.cells or record.fields.items():
        try:
            is_container = isinstance(value, list | dict)
            cells[name, name_counts[name]] = (
                json.dumps(value, ensure_ascii=False, default=str) if is_container else value
            )
        except RecursionError:
            raise UserError(f"{record.location}: {name} is nested too deeply") from None
        name_counts[name] += 1
    return cells
