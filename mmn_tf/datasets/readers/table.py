"""Converts the rows of a CSV file or a worksheet to records."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from mmn_tf.errors import UserError
from mmn_tf.example import Record
from mmn_tf.records.fields import format_columns_hint, resolve_field_name

MAX_HEADER_LINE = 50

type Row = Sequence[str]


class SpreadsheetCell(str):
    """A cell's displayed text, with the typed value that a result file preserves.

    Attributes:
        value: The number, date or boolean.
        number_format: Its Excel format code.
        error: Why the cell cannot be used as a field, or "".
    """

    value: Any = None
    number_format: str = "General"
    error: str = ""


def is_header(row: Row, columns: str) -> bool:
    return {"passage", "question"} <= {resolve_field_name(cell, columns) for cell in row}


def make_header_error(name: str, candidate_rows: Iterable[Row], columns: str) -> UserError:
    """Lists the first of `candidate_rows` that has the most field names."""

    def rank_row(row: Row) -> tuple[int, bool]:
        return sum(len(resolve_field_name(cell, columns)) > 1 for cell in row), len(row) > 1

    row = max(([cell.strip() for cell in row if cell.strip()] for row in candidate_rows), key=rank_row, default=[])
    if not row:
        return UserError(f"{name}: contains no questions")
    fields = [resolve_field_name(cell, columns) for cell in row]
    missing_fields = [field for field in ("passage", "question") if field not in fields]
    hint = format_columns_hint(row, missing_fields)
    return UserError(f"{name}: has no header row with a column for the {' and the '.join(missing_fields)}; {hint}")


def convert_rows(
    header_location: str, header: Row, rows: Iterable[tuple[str, Row | UserError]], columns: str
) -> Iterator[Record]:
    """Yields a record for each (location, row) below `header`. An empty passage cell repeats the passage above it."""
    fields = [resolve_field_name(name, columns) for name in header]
    if duplicates := [field for field in fields if field and fields.count(field) > 1]:
        raise UserError(f"{header_location}: has two columns for {duplicates[0]!r}; rename one, or use --columns")
    passage_index, passage = fields.index("passage"), ""
    passage_only_record = None  # Held back until the next row shows whether its questions follow it.
    for location, row in rows:
        if isinstance(row, UserError):
            yield Record(location, row)
            continue
        if not any(cell.strip() for cell in row):
            continue
        if is_header(row, columns) and fields[: len(row)] == [
            resolve_field_name(c, columns) for c in row[: len(fields)]
        ]:
            passage = ""  # The header of a second, concatenated file.
            continue
        cells = [*row, *[""] * (len(header) - len(row))]
        has_passage = bool(cells[passage_index].strip())
        if passage_only_record and (has_passage or not passage):
            yield passage_only_record
        passage_only_record, passage = None, cells[passage_index] if has_passage else passage
        record = _make_record(location, header, fields, cells, {header[passage_index]: passage})
        if has_passage and sum(bool(cell.strip()) for cell in cells) == 1 and isinstance(record.fields, dict):
            passage_only_record = record
        else:
            yield record
    if passage_only_record:
        yield passage_only_record


def _make_record(location: str, header: Row, fields: Row, cells: Row, overrides: dict[str, str]) -> Record:
    values = {}
    for name, field, cell in zip(header, fields, cells, strict=False):
        if field and isinstance(cell, SpreadsheetCell) and cell.error:
            return Record(location, UserError(f"column {name!r} {cell.error}"))
        if name.strip():
            values[name] = cell.strip() if field == "id" else str(cell)
    names = [*header, *[""] * (len(cells) - len(header))]
    return Record(location, values | overrides, tuple(zip(names, cells, strict=True)))
