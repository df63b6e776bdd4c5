"""Parses the answer of a multiple-choice record into an option index. An ambiguous answer is an error."""

import enum
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

from mmn_tf.errors import UserError
from mmn_tf.records.fields import Fields, MissingFieldError, is_blank, quote_value
from mmn_tf.records.option_letters import get_option_letter, parse_option_letter

_ANSWER_FIELDS = ("answer", "answer_key", "label")  # In order of precedence.
_LETTER = re.compile(r"\(?([A-Za-z])[.)]?")
_STRAIGHT_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")
_INDEX = re.compile(r"([0-9]{1,9})(?:\.0+)?")


class AnswerStyle(enum.Enum):
    LETTER = enum.auto()
    TEXT = enum.auto()


def get_option_answer(fields: Fields) -> str:
    """Returns the answer as written, or "" if there is none."""
    name = next((name for name in _ANSWER_FIELDS if name in fields), "")
    return "" if is_blank(fields.get(name)) else str(fields[name]).strip()


def find_interpretations(answer: str, options: Sequence[str]) -> dict[AnswerStyle, int]:
    """Returns the option index that `answer` denotes in each style in which it is valid."""
    interpretations = {}
    if (match := _LETTER.fullmatch(answer)) and (index := parse_option_letter(match[1])) < len(options):
        interpretations[AnswerStyle.LETTER] = index
    for normalize in (str.strip, _normalize_text):
        if normalize(answer) in (texts := [normalize(option) for option in options]):
            return interpretations | {AnswerStyle.TEXT: texts.index(normalize(answer))}
    return interpretations


def infer_answer_style(answer: str, options: Sequence[str]) -> AnswerStyle | None:
    """Returns the style of `answer` if only one is possible."""
    interpretations = find_interpretations(answer, options)
    return next(iter(interpretations)) if len(interpretations) == 1 and not _is_index(answer, options) else None


def parse_option_label(
    fields: Fields,
    options: Sequence[str],
    option_labels: Sequence[Any],
    label_base: int | None,
    get_file_style: Callable[[], AnswerStyle | None],
) -> int:
    """Returns the index of the correct option.

    Args:
        fields: The record.
        options: Its option texts.
        option_labels: Its own names for the options, if any, which take precedence.
        label_base: The value of `--label_base`.
        get_file_style: Returns the style that all unambiguous answers of the file share. Called only if needed.
    """
    answer = get_option_answer(fields)
    if not answer:
        has_field = fields.keys() & set(_ANSWER_FIELDS)
        raise UserError("has no answer") if has_field else MissingFieldError("has no answer", "answer")
    if answer in (labels := [str(label).strip() for label in option_labels]):
        return labels.index(answer)
    if label_base is not None and (match := _INDEX.fullmatch(answer)):
        if not 0 <= int(match[1]) - label_base < len(options):
            valid_range = f"from {label_base} to {len(options) - 1 + label_base}"
            raise UserError(f"the answer {answer} must be {valid_range} with --label_base={label_base}")
        return int(match[1]) - label_base

    interpretations, is_index = find_interpretations(answer, options), _is_index(answer, options)
    if len(set(interpretations.values())) == 1 and not is_index:
        return next(iter(interpretations.values()))
    if interpretations and (style := get_file_style()) in interpretations:
        return interpretations[style]
    hint = f"give a letter from A to {get_option_letter(len(options) - 1)}"
    if is_index:
        raise UserError(
            f"the answer {answer} could be an index counted from 0 or 1; set --label_base to 0 or 1, or {hint}"
        )
    if not interpretations:
        raise UserError(f"the answer {quote_value(answer)} is not one of the options; {hint}")
    if len(answer) == 1 and answer.isupper() and answer not in map(str.strip, options):
        return interpretations[AnswerStyle.LETTER]  # It equals an option's text only if case is ignored.
    letter, text_letter = (get_option_letter(interpretations[style]) for style in AnswerStyle)
    raise UserError(
        f"the answer {quote_value(answer)} is ambiguous: it is the letter of option {letter} and the text of option "
        f"{text_letter}, and the file's other answers do not decide; write ({letter}) or ({text_letter})"
    )


def _normalize_text(text: str) -> str:
    """Removes differences in letter case, whitespace, quote style and accent composition."""
    return unicodedata.normalize("NFC", " ".join(text.casefold().translate(_STRAIGHT_QUOTES).split()))


def _is_index(answer: str, options: Sequence[str]) -> bool:
    match = _INDEX.fullmatch(answer)
    return bool(match and int(match[1]) <= len(options))
