"""Writes rows as CSV, TSV or .xlsx, such that no text is evaluated as a formula."""

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence
from typing import IO, Any

from mmn_tf.datasets.csv_escaping import escape_formula
from mmn_tf.datasets.readers.table import SpreadsheetCell
from mmn_tf.errors import UserError

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")
_MAX_XLSX_CELL_LENGTH, _MAX_XLSX_ROW_COUNT, _MAX_XLSX_COLUMN_COUNT = 32_767, 1_048_576, 16_384
_MAX_XLSX_INTEGER = 10**15  # Excel stores 15 significant digits.
# Characters that XML cannot store or does not preserve. Office Open XML writes them as _xHHHH_.
_XML_ESCAPED = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")


def check_xlsx_limits(row_count: int, column_count: int, cell_length: int) -> None:
    """Raises UserError for a table that Excel or openpyxl would truncate."""
    for unit, count, maximum in (
        ("rows", row_count, _MAX_XLSX_ROW_COUNT),
        ("columns", column_count, _MAX_XLSX_COLUMN_COUNT),
        ("characters in a cell", cell_length, _MAX_XLSX_CELL_LENGTH),
    ):
        if count > maximum:
            raise UserError(f"--output: .xlsx stores at most {maximum:,} {unit}; received {count:,}; use .csv")


def write_table(file: IO[bytes], suffix: str, rows: Iterable[Sequence[Any]]) -> None:
    """Writes `rows` in the format of `suffix`, one of `TABLE_SUFFIXES`."""
    if suffix == ".xlsx":
        _write_xlsx(file, rows)
        return
    # Excel needs the byte-order mark to recognise UTF-8.
    text_file = io.TextIOWrapper(file, "utf-8-sig", errors="backslashreplace", newline="")
    writer = csv.writer(text_file, delimiter="\t" if suffix == ".tsv" else ",")
    writer.writerows([escape_formula(value) if isinstance(value, str) else value for value in row] for row in rows)
    text_file.detach()


def _write_xlsx(file: IO[bytes], rows: Iterable[Sequence[Any]]) -> None:
    import openpyxl  # It is slow to import.
    from openpyxl.cell import WriteOnlyCell

    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet("Results")
    sheet.freeze_panes = "A2"

    def make_cell(value: Any) -> Any:
        if isinstance(value, SpreadsheetCell) and value.value is not None:
            cell = WriteOnlyCell(sheet, value.value)
            cell.number_format = value.number_format
            return cell
        if value is None or value == "" or _is_xlsx_number(value):
            return None if value == "" else value
        text = _XML_ESCAPED.sub(lambda match: f"_x{ord(match[0]):04X}_", str(value))
        check_xlsx_limits(1, 1, len(text))
        cell = WriteOnlyCell(sheet, text)
        cell.data_type = "s"  # Otherwise openpyxl stores "=..." as a formula and "#N/A" as an error.
        if escape_formula(text) != text:
            cell.quotePrefix = True  # Keeps it text when it is edited.
        return cell

    try:
        for row in rows:
            sheet.append(list(map(make_cell, row)))
    except BaseException:
        sheet.close()  # Otherwise openpyxl prints a traceback when the sheet is garbage-collected.
        raise
    workbook.save(file)


def _is_xlsx_number(value: Any) -> bool:
    return (
        abs(value) < _MAX_XLSX_INTEGER if isinstance(value, int) else isinstance(value, float) and math.isfinite(value)
    )
