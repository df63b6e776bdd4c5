"""Collects a record's options from a list, a mapping, or one field for each option."""

import re
import string
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from mmn_tf.errors import UserError
from mmn_tf.records.fields import Fields, convert_numpy, is_blank, resolve_fields
from mmn_tf.records.literals import parse_literal

_LETTERS = string.ascii_lowercase
_MAX_BARE_LETTER_GAP = 8  # After a gap, a column named only by a later letter, such as N or X, is not an option.


class OptionList(NamedTuple):
    values: Sequence[Any]
    labels: Sequence[Any] = ()  # The record's own name for each option, as in ARC's `choices`.


def collect_options(fields: Fields) -> OptionList:
    """Returns the unvalidated options, which are empty for a span question."""
    options = parse_literal(fields.get("options"))
    if is_blank(options):
        return OptionList(_collect_option_fields(fields))
    if isinstance(options, Mapping):
        if "text" in options:
            return _make_option_list(convert_numpy(options["text"]), convert_numpy(options.get("label", ())))
        numbered = {f"option_{key}" if str(key).isdecimal() else key: value for key, value in options.items()}
        if values := _collect_option_fields(resolve_fields(numbered)):
            return OptionList(values)
        raise UserError("options must be a list, or an object with the keys A, B, ... or with a list under text")
    if _is_list(options) and options and all(isinstance(entry, Mapping) and "text" in entry for entry in options):
        labels = [entry["label"] for entry in options if "label" in entry]
        return _make_option_list([entry["text"] for entry in options], labels)
    return _make_option_list(options, ())


def _is_list(value: Any) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str | bytes)


def _make_option_list(values: Any, labels: Any) -> OptionList:
    if not _is_list(values):
        raise UserError(
            f'options must be a list, as in ["red", "blue"], or one field each; received {type(values).__name__}'
        )
    if labels and not (_is_list(labels) and len(labels) == len(set(map(str, labels))) == len(values)):
        raise UserError(f"options must have one distinct label for each of the {len(values)} texts")
    return OptionList(list(map(convert_numpy, values)), labels or ())


def _collect_option_fields(fields: Fields) -> list[Any]:
    """Orders the fields `a`, `option_b`, `option_3`, ... Numbers count from 0 if there is an `option_0`."""
    suffixes = {name: name.removeprefix("option_") for name in fields if re.fullmatch(r"[a-z]|option_\w+", name)}
    base = 0 if any(suffix.isdecimal() and int(suffix) == 0 for suffix in suffixes.values()) else 1
    names: dict[int, str] = {}
    for name, suffix in suffixes.items():
        index = int(suffix) - base if suffix.isdecimal() else _LETTERS.index(suffix)
        if fields[names.setdefault(index, name)] is not fields[name] and fields[names[index]] != fields[name]:
            raise UserError(f"has two different values for one option: {names[index]} and {name}")
    count = next(index for index in range(len(names) + 1) if index not in names)
    for index, name in names.items():
        is_option = len(name) > 1 or (count > 0 and index < _MAX_BARE_LETTER_GAP)
        if index > count and is_option and not is_blank(fields[name]):
            suffix = suffixes[name]
            missing_suffix = count + base if suffix.isdecimal() else _LETTERS[count].upper()
            raise UserError(f"has an option {suffix.upper()} but no option {missing_suffix}")
    values = [
        "" if is_blank(value) and not isinstance(value, str) else value
        for value in (fields[names[index]] for index in range(count))
    ]
    while values and is_blank(values[-1]):  # A row may have fewer options than the table has columns.
        values.pop()
    return values
