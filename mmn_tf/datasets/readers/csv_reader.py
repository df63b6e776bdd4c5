"""CSV and TSV files, as spreadsheets and data-frame libraries save them."""

import csv
import itertools
from collections.abc import Iterable, Iterator
from typing import IO, Any

from mmn_tf.datasets.csv_escaping import RESULT_MARKER_COLUMN, unescape_formula
from mmn_tf.datasets.readers import table
from mmn_tf.datasets.readers.input_file import InputFile
from mmn_tf.errors import UserError
from mmn_tf.example import Record
from mmn_tf.records.fields import resolve_field_name

_DELIMITERS = ",;\t|"
_QUOTING_HINT = "quote the cell and double the quotes in it"


def read_csv_records(source: InputFile, columns: str) -> Iterator[Record]:
    csv.field_size_limit(2**31 - 1)  # Texts have their own limits, with clearer messages.
    with source.open_text() as file:
        line_number, header_line, dialect = _find_header(source.name, file, columns)
        rows = _parse_rows(itertools.chain([header_line], file), line_number, dialect)
        _, header = next(rows)
        if isinstance(header, UserError):
            raise UserError(f"{source.name}: line {line_number}: {header}")
        if RESULT_MARKER_COLUMN in header:
            header = list(map(unescape_formula, header))
            rows = ((n, row if isinstance(row, UserError) else list(map(unescape_formula, row))) for n, row in rows)
        checked_rows = ((f"{source.name}: line {n}", _check_cell_count(header, row, columns)) for n, row in rows)
        yield from table.convert_rows(f"{source.name}: line {line_number}", header, checked_rows, columns)


def _find_header(name: str, file: IO[str], columns: str) -> tuple[int, str, dict[str, Any]]:
    """Returns the number, text and dialect of the first line that names a passage and a question."""
    candidate_rows = []
    for line_number, line in enumerate(itertools.islice(file, table.MAX_HEADER_LINE), 1):
        for delimiter in _DELIMITERS:
            row = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            if table.is_header(row, columns):
                return line_number, line, {"delimiter": delimiter, "skipinitialspace": f"{delimiter} " in line}
            candidate_rows.append(row)
    raise table.make_header_error(name, candidate_rows, columns)


def _parse_rows(
    lines: Iterable[str], line_number: int, dialect: dict[str, Any]
) -> Iterator[tuple[int, list[str] | UserError]]:
    """Yields each row, or its error, with the number of its first line."""
    parser_lines, raw_lines = itertools.tee(lines)
    reader, consumed_count = csv.reader(parser_lines, strict=True, **dialect), 0
    while True:
        row: list[str] | UserError
        try:
            row = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            row = UserError(f"has a stray quote ({error}); {_QUOTING_HINT}")
        row_lines = list(itertools.islice(raw_lines, reader.line_num - consumed_count))
        if isinstance(row, list) and dialect["delimiter"] == "\t" and _has_merged_rows(row, row_lines):
            last_line_number = line_number + reader.line_num - 1
            row = UserError(f"has a stray quote that merges the rows up to line {last_line_number}; {_QUOTING_HINT}")
        yield line_number + consumed_count, row
        consumed_count = reader.line_num


def _has_merged_rows(row: list[str], row_lines: list[str]) -> bool:
    """Whether each line of a multi-line TSV row is a complete row. Many tools write TSV without quoting."""
    return len(row_lines) > 1 and all(line.count("\t") == len(row) - 1 > 0 for line in row_lines if line.strip())


def _check_cell_count(header: list[str], row: list[str] | UserError, columns: str) -> list[str] | UserError:
    if isinstance(row, UserError) or not any(cell.strip() for cell in row):
        return row
    column_count = max(index for index, name in enumerate(header) if name.strip()) + 1
    if any(cell.strip() for cell in row[column_count:]):
        return UserError(f"has more cells than the header's {column_count}; quote any cell that contains the delimiter")
    omitted_names = header[len(row) : column_count]
    if any(resolve_field_name(name, columns) != "answer_start" for name in omitted_names):
        return UserError(f"has {len(row)} cells where the header has {column_count}")
    return row[:column_count]
