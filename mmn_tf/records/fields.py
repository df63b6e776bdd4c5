"""Maps a file's own keys and column names to field names."""

import functools
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from mmn_tf.errors import UserError
from mmn_tf.records.read_options import MAPPABLE_FIELDS, normalize_name, parse_columns

type Fields = dict[str, Any]

_FIELD_NAMES = {normalize_name(field): field for field in (*MAPPABLE_FIELDS, "example_id", "label", "answer_key")} | {
    "article": "passage",
    "context": "passage",
    "choices": "options",
    "correctanswer": "answer",
}
_OPTION_NAME = re.compile(r"(?:option|choice)([a-z]|[0-9]{1,4})")
_MAX_NAME_LENGTH = 1000
_MAX_LISTED_NAMES = 40


class MissingFieldError(UserError):
    """A record lacks `field`, which may exist under another name."""

    def __init__(self, message: str, field: str) -> None:
        super().__init__(message)
        self.field = field


def resolve_field_name(name: str, columns: str = "") -> str:
    """Returns the field that a key or column stands for under the `--columns` value, or "" if it is ignored.

    An option column resolves to `option_b` or `option_2`, or to `b` if its name is only a letter.
    """
    return _resolve_field_name(name, columns) if len(name) <= _MAX_NAME_LENGTH else ""


@functools.lru_cache(maxsize=1024)
def _resolve_field_name(name: str, columns: str) -> str:
    normalized_name, mapping = normalize_name(name), parse_columns(columns)
    for field, names in mapping.items():
        for number, mapped_name in enumerate(names, 1):
            if normalize_name(mapped_name) == normalized_name:
                return field if len(names) == 1 else f"option_{number}"
    is_plural = re.search(r"(?i)(option|choice)s", name)  # As opposed to "Option S".
    if not is_plural and (match := _OPTION_NAME.fullmatch(normalized_name)):
        return "" if "options" in mapping else f"option_{match[1]}"
    if re.fullmatch("[a-z]", normalized_name):
        return "" if "options" in mapping else normalized_name
    field = _FIELD_NAMES.get(normalized_name, "")
    if field in ("answer", "answers", "label", "answer_key") and mapping.keys() & {"answer", "answers"}:
        return ""
    return "" if field in mapping else field


def resolve_fields(record: Any, columns: str = "") -> Fields:
    """Returns a record's values by field name. NumPy values become Python values."""
    if isinstance(record, UserError):
        raise record
    if not isinstance(record, Mapping):
        raise UserError(f"must be an object with a passage and a question; received {type(record).__name__}")
    fields: Fields = {}
    for name, raw_value in record.items():
        if field := resolve_field_name(str(name), columns):
            value = convert_numpy(raw_value)
            if fields.setdefault(field, value) is not value and fields[field] != value:
                raise UserError(f"has two different values for its {field}")
    return fields


def convert_numpy(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def is_blank(value: Any) -> bool:
    """Whether `value` is None, whitespace, or the NaN that pandas stores for an empty cell."""
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float) and math.isnan(value))


def quote_value(value: Any) -> str:
    """Formats a value for a one-line error message."""
    text = str(value)
    return repr(text if len(text) <= 60 else f"{text[:60]}...")


def format_columns_hint(names: Sequence[Any], missing_fields: Sequence[str]) -> str:
    """Lists a record's own field names, and shows the `--columns` value that would supply `missing_fields`."""
    listed_names = ", ".join(map(quote_value, names[:_MAX_LISTED_NAMES])) or "none"
    ellipsis = ", ..." if len(names) > _MAX_LISTED_NAMES else ""
    pairs = ",".join("options=NAME+NAME+..." if field == "options" else f"{field}=NAME" for field in missing_fields)
    return f"fields found: {listed_names}{ellipsis}; map them with --columns={pairs}"
