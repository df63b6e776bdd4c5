"""Excel workbooks, read with openpyxl."""

import contextlib
import datetime
import decimal
import itertools
import re
import warnings
from collections.abc import Iterator
from typing import Any

import openpyxl
from openpyxl.utils.escape import unescape

from mmn_tf.datasets.readers import table
from mmn_tf.datasets.readers.input_file import InputFile
from mmn_tf.errors import UserError
from mmn_tf.example import Record

_NUMBER_FORMAT = re.compile(r"([^#0?]*)([#,]*0+)(?:\.(0+))?([^#0?]*)")  # Prefix, integer part, decimals, suffix.


def read_xlsx_records(source: InputFile, columns: str, sheet_name: str = "") -> Iterator[Record]:
    """Reads `sheet_name`, or else the only visible worksheet that has a header."""
    with source.open_binary() as file, contextlib.ExitStack() as stack:
        with _translate_errors(source.name):
            # Only the second view distinguishes a formula without a stored result from an empty cell.
            values, formulas = (
                stack.enter_context(contextlib.closing(openpyxl.load_workbook(file, read_only=True, data_only=flag)))
                for flag in (True, False)
            )
        all_names = [sheet.title for sheet in values.worksheets]
        if sheet_name and sheet_name not in all_names:
            raise UserError(f"{source.name}: has no sheet {sheet_name!r}; found {', '.join(map(repr, all_names))}")
        names = [sheet_name] if sheet_name else [name for name in all_names if values[name].sheet_state == "visible"]
        sheets = {name: _read_rows(source.name, values[name], formulas[name]) for name in names}
        name, header_number, header = _find_header(source.name, sheets, columns)
        location = f"{source.name}: sheet {name!r}: row"
        rows = ((f"{location} {number}", row) for number, row in enumerate(sheets[name], header_number + 1))
        yield from table.convert_rows(f"{location} {header_number}", header, rows, columns)


def _find_header(filename: str, sheets: dict[str, Iterator[table.Row]], columns: str) -> tuple[str, int, table.Row]:
    """Returns the sheet name, row number and header, and leaves that sheet's iterator just below the header."""
    headers, candidate_rows = [], []
    for name, rows in sheets.items():
        for number, row in enumerate(itertools.islice(rows, table.MAX_HEADER_LINE), 1):
            if table.is_header(row, columns):
                headers.append((name, number, row))
                break
            candidate_rows.append(row)
    if not headers:
        raise table.make_header_error(filename, candidate_rows, columns)
    if len(headers) > 1:
        names = ", ".join(repr(name) for name, _, _ in headers)
        raise UserError(f"{filename}: has questions in the sheets {names}; name one, as in {filename}:{headers[0][0]}")
    return headers[0]


def _read_rows(filename: str, value_sheet: Any, formula_sheet: Any) -> Iterator[table.Row]:
    for sheet in (value_sheet, formula_sheet):
        sheet.reset_dimensions()  # Some writers store wrong dimensions, which would drop rows.
    row_pairs = zip(value_sheet.iter_rows(), formula_sheet.iter_rows(), strict=True)
    while True:
        with _translate_errors(filename):
            if (row_pair := next(row_pairs, None)) is None:
                return
            row = list(map(_convert_cell, *row_pair, strict=True))
        while row and not row[-1]:
            row.pop()
        yield row


@contextlib.contextmanager
def _translate_errors(filename: str) -> Iterator[None]:
    """openpyxl has no exception type of its own for a corrupt workbook, and warns about unsupported features."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except MemoryError:
        raise
    except Exception as error:
        detail = str(error).partition("\n")[0]
        raise UserError(f"{filename}: is corrupt, password-protected or not an .xlsx workbook ({detail})") from error


def _convert_cell(cell: Any, formula_cell: Any) -> str:
    if cell.value is None and formula_cell.data_type == "f" and cell.data_type != "str":
        converted = table.SpreadsheetCell(formula_cell.value if isinstance(formula_cell.value, str) else "=")
        converted.error = "has a formula without a stored result; recalculate and save the workbook, or store text"
    elif cell.data_type == "e":
        converted = table.SpreadsheetCell(cell.value)
        converted.error = f"has the error value {cell.value}"
    elif cell.value is None or isinstance(cell.value, str):
        return unescape(cell.value or "")
    else:
        converted = table.SpreadsheetCell(_format_value(cell.value, cell.number_format))
        converted.value, converted.number_format = cell.value, cell.number_format
    return converted


def _format_value(value: Any, number_format: str) -> str:
    """Formats a number as Excel displays it, such as 0.5 as `50%`, and a date or time in ISO 8601."""
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, datetime.time) and not value.second:
        return value.isoformat("minutes")
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    # Of the format for positive numbers, keep currency symbols and literals; drop colours, padding and quoting.
    code = re.sub(r'\[\$([^\]-]*)[^\]]*\]|\[[^\]]*\]|[_*].|["\\]', r"\1", number_format.partition(";")[0])
    if not (match := _NUMBER_FORMAT.fullmatch(code)):
        return f"{value:.15g}"
    prefix, integer_part, decimals, suffix = match.groups("")
    number = abs(decimal.Decimal(str(value))) * (100 if "%" in suffix else 1)
    with decimal.localcontext(rounding=decimal.ROUND_HALF_UP):
        digits = f"{number:{',' if ',' in integer_part else ''}.{len(decimals)}f}"
    padded_length = integer_part.count("0") + (len(decimals) + 1 if decimals else 0)
    return f"{'-' if value < 0 else ''}{prefix}{digits.zfill(padded_length)}{suffix}".strip()
