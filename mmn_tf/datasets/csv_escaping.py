"""Reversible escaping of CSV cells that a spreadsheet would evaluate as formulas."""

import re

RESULT_MARKER_COLUMN = "predicted_probability"  # A CSV file with this column was escaped by `mmn predict`.

_FORMULA_PREFIX = re.compile(r"'*\s*[=+\-@]")


def escape_formula(text: str) -> str:
    return f"'{text}" if _FORMULA_PREFIX.match(text) else text


def unescape_formula(text: str) -> str:
    return text.removeprefix("'") if _FORMULA_PREFIX.match(text) else text
