"""Collects the errors of a data source's records into one message."""

import collections
from collections.abc import Mapping

from mmn_tf.example import Record
from mmn_tf.records.fields import MissingFieldError, format_columns_hint, quote_value, resolve_field_name

_MAX_REPEATED_LINES = 20


class ErrorReport:
    """Has one line for each error, in file order. A missing field or a frequent error gets one line with a count."""

    def __init__(self, columns: str) -> None:
        self._columns = columns
        self._counts: collections.Counter[str] = collections.Counter()
        self._locations: dict[str, list[tuple[int, str]]] = collections.defaultdict(list)

    def __len__(self) -> int:
        return self._counts.total()

    def add(self, number: int, record: Record, error: Exception) -> None:
        message = "is nested too deeply" if isinstance(error, RecursionError) else str(error)
        if isinstance(error, MissingFieldError):
            message += f"; {format_columns_hint(list(record.fields), [error.field])}"
        self._counts[message] += 1
        if self._counts[message] <= (1 if isinstance(error, MissingFieldError) else _MAX_REPEATED_LINES):
            self._locations[message].append((number, self._format_location(record)))

    def format_lines(self) -> list[str]:
        lines = []
        for message, locations in self._locations.items():
            if (count := self._counts[message]) > len(locations):
                number, location = locations[0]
                lines.append((number, f"{location} and {count - 1:,} more: {message}"))
            else:
                lines += [(number, f"{location}: {message}") for number, location in locations]
        return [line for _, line in sorted(lines)]

    def _format_location(self, record: Record) -> str:
        for name, value in record.fields.items() if isinstance(record.fields, Mapping) else ():
            if resolve_field_name(str(name), self._columns) == "id" and isinstance(value, str | int) and value != "":
                return f"{record.location} (id {quote_value(value)})"
        return record.location
