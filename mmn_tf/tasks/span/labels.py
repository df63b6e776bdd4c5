"""Parses the answers of a span record and locates the first in the passage."""

import contextlib
import re
import unicodedata
from collections.abc import Mapping
from typing import Any, NamedTuple

from mmn_tf.errors import UserError
from mmn_tf.records.fields import Fields, MissingFieldError, convert_numpy, is_blank, quote_value
from mmn_tf.records.literals import parse_literal

_BOOLEANS = dict.fromkeys(("true", "yes", "1", "1.0"), True) | dict.fromkeys(("false", "no", "0", "0.0"), False)
_QUOTE_CLASSES = {quote: f"[{quotes}]" for quotes in ("'\u2018\u2019", '"\u201c\u201d') for quote in quotes}
_WORD_CHARACTER = r"[\w\u0300-\u036f]"  # With combining accents, which `\w` excludes.
_MAX_DECOMPOSITION_LENGTH = 4


class SpanLabel(NamedTuple):
    answers: tuple[str, ...]  # The first is spelled as in the passage.
    start: int
    is_offset_corrected: bool = False


def has_span_answer(fields: Fields) -> bool:
    return not (is_blank(fields.get("answer")) and is_blank(fields.get("answers")))


def is_unanswerable(fields: Fields, passage: str) -> bool:
    """Returns `is_impossible` if it is given, else whether the list of answers is empty. A blank answer is missing."""
    if not is_blank(value := fields.get("is_impossible")):
        if (text := str(value).strip().lower()) not in _BOOLEANS:
            raise UserError(f"is_impossible must be true, false, 1 or 0; received {quote_value(value)}")
        return _BOOLEANS[text]
    return has_span_answer(fields) and not _list_answers(fields, passage)[0]


def parse_span_answers(fields: Fields, passage: str) -> tuple[tuple[str, ...], Any]:
    """Returns all correct answers, and the unvalidated offset of the first."""
    if not fields.keys() & {"answer", "answers"}:
        raise MissingFieldError("has no answer", "answer")
    texts, starts = _list_answers(fields, passage)
    if not texts or not all(isinstance(text, str | int | float) and not is_blank(text) for text in texts):
        raise UserError("has no answer; if the passage has none, set is_impossible to true")
    starts = [start for start in starts[:1] if start is not None] or _to_list(parse_literal(fields.get("answer_start")))
    return tuple(str(text).strip() for text in texts), starts[0] if starts else None


def parse_span_label(fields: Fields, passage: str) -> SpanLabel:
    """Locates the first answer: nearest to `answer_start` if that is given, else its first whole-word occurrence."""
    answers, raw_start = parse_span_answers(fields, passage)
    answer, start = answers[0], _parse_offset(raw_start)
    if start is not None and passage.startswith(answer, start):  # The usual case avoids compiling a pattern.
        return SpanLabel(answers, start)
    if len("".join(answer.split())) > _MAX_DECOMPOSITION_LENGTH * len(passage):
        raise _make_not_found_error(answer)
    match = _find_first(answer, passage) if start is None else _find_nearest(answer, passage, start)
    is_corrected = start is not None and not (start <= match.start(1) and not passage[start : match.start(1)].strip())
    return SpanLabel((match[1], *answers[1:]), match.start(1), is_corrected)


def _list_answers(fields: Fields, passage: str) -> tuple[list[Any], list[Any]]:
    """Returns texts and offsets from one text, SQuAD's list of objects, or Hugging Face's pair of lists."""
    has_answer = not is_blank(fields.get("answer")) and fields["answer"] != []
    answers = fields.get("answer") if has_answer or fields.get("answers") is None else fields["answers"]
    if isinstance(answers, str) and answers not in passage:
        answers = parse_literal(answers)
    if isinstance(answers, Mapping):
        return _to_list(answers.get("text")), _to_list(answers.get("answer_start"))
    entries = [entry if isinstance(entry, Mapping) else {"text": entry} for entry in _to_list(answers)]
    return [entry.get("text") for entry in entries], [entry.get("answer_start") for entry in entries]


def _to_list(value: Any) -> list[Any]:
    value = convert_numpy(value)
    return list(value) if isinstance(value, list | tuple) else [value]


def _parse_offset(value: Any) -> int | None:
    """Returns None for a blank value or -1. Spreadsheets also write 6 as 6.0 or 6E+00."""
    if is_blank(value) or str(value).strip().lower() == "nan":
        return None
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        if float(value).is_integer() and -1 <= float(value) < 2**31:
            return None if float(value) == -1 else int(float(value))
    raise UserError(f"answer_start must be a non-negative integer, or -1 for none; received {quote_value(value)}")


def _find_first(answer: str, passage: str) -> re.Match[str]:
    """Prefers the same spelling, then the same letter case."""
    # A lone capital is probably a multiple-choice key, which must not match the word "a".
    case_flags = (re.NOFLAG,) if len(answer) == 1 and answer.isupper() else (re.NOFLAG, re.IGNORECASE)
    literal_pattern = r"\s+".join(map(re.escape, answer.split()))
    isolated_pattern = rf"(?<!{_WORD_CHARACTER})({literal_pattern})(?!{_WORD_CHARACTER})"
    for pattern in (isolated_pattern, _make_pattern(answer, is_whole_word=True)):
        for flags in case_flags:
            if match := re.search(pattern, passage, flags):
                return match
    if re.search(_make_pattern(answer, is_whole_word=False), passage, re.IGNORECASE):
        raise UserError(
            f"the answer {quote_value(answer)} is not in the passage as a whole word; to select part of a word, give "
            "answer_start, or if it is an option's letter, map the options with --columns"
        )
    raise _make_not_found_error(answer)


def _find_nearest(answer: str, passage: str, start: int) -> re.Match[str]:
    """Prefers a match at `start`, then whole words."""
    substring_pattern = _make_pattern(answer, is_whole_word=False)
    if match := re.compile(rf"\s*{substring_pattern}", re.IGNORECASE).match(passage, start):
        return match
    for pattern in (_make_pattern(answer, is_whole_word=True), substring_pattern):
        matches = re.finditer(f"(?={pattern})", passage, re.IGNORECASE)  # A lookahead includes overlapping matches.
        match sorted(matches, key=lambda match: abs(match.start() - start))[:2]:
            case [first, second] if abs(first.start() - start) == abs(second.start() - start):
                raise UserError(
                    f"the answer {quote_value(answer)} is at {first.start()} and at {second.start()}, "
                    f"equally far from answer_start {start}; correct answer_start"
                )
            case [nearest, *_]:
                return nearest
    raise _make_not_found_error(answer)


def _make_pattern(answer: str, is_whole_word: bool) -> str:
    """Captures `answer` with any whitespace, straight or curly quotes, and composed or decomposed accents."""
    answer = unicodedata.normalize("NFC", answer)
    pattern = r"\s+".join("".join(map(_make_character_pattern, word)) for word in answer.split())
    before = f"(?<!{_WORD_CHARACTER})" if is_whole_word and re.match(_WORD_CHARACTER, answer[0]) else ""
    after = f"(?!{_WORD_CHARACTER})" if is_whole_word and re.match(_WORD_CHARACTER, answer[-1]) else ""
    return f"{before}({pattern}){after}"


def _make_character_pattern(character: str) -> str:
    if (decomposed := unicodedata.normalize("NFD", character)) != character:
        return f"(?:{re.escape(character)}|{re.escape(decomposed)})"
    return _QUOTE_CLASSES.get(character) or re.escape(character)


def _make_not_found_error(answer: str) -> UserError:
    return UserError(f"the answer {quote_value(answer)} is not in the passage")
