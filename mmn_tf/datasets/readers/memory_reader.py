"""Records that are already in memory: mappings, a DataFrame's rows, or examples."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from mmn_tf.datasets.readers.json_reader import flatten_records
from mmn_tf.errors import UserError
from mmn_tf.example import Example, Record
from mmn_tf.records.option_letters import get_option_letter


class InMemoryData:
    """Holds `rows` for any number of passes. `name` is the argument's name in error messages."""

    def __init__(self, rows: Any, name: str) -> None:
        if hasattr(rows, "iterrows"):  # Iterating over a DataFrame yields its column names.
            rows = rows.to_dict("records")
        if isinstance(rows, Mapping | str | bytes) or not (isinstance(rows, Iterable) or hasattr(rows, "__getitem__")):
            raise UserError(f"{name}: expected a sequence of records; received {type(rows).__name__}")
        self._rows, self._name = list(rows), name

    def __str__(self) -> str:
        return self._name

    def read_rows(self) -> Iterator[Record]:
        """Yields exactly one record for each row."""
        for index, row in enumerate(self._rows):
            yield Record(f"{self._name}[{index}]", _convert_row(row), has_letter_answer=isinstance(row, Example))

    def read_records(self) -> Iterator[Record]:
        """Like `read_rows`, but a row may also be a passage with several questions, as in a JSON file."""
        for record in self.read_rows():
            yield from [record] if record.has_letter_answer else flatten_records(record.location, record.fields)


def _convert_row(row: Any) -> Any:
    if isinstance(row, Example):
        return _convert_example(row)
    if hasattr(row, "_asdict"):  # A named tuple.
        return row._asdict()
    return dict(row) if hasattr(row, "keys") else row  # A mapping, a pandas Series or a database row.


def _convert_example(example: Example) -> dict[str, Any]:
    fields = {name: getattr(example, name) for name in ("id", "passage", "question", "options", "is_impossible")}
    if example.label is not None:
        fields |= {"answer": get_option_letter(example.label), "example_id": example.level}
    if example.answers:
        fields |= {"answers": example.answers, "answer_start": example.answer_start}
    return fields
