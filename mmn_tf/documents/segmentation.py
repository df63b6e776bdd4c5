"""Splits a text into passages, and finds the sentence around a span."""

import re
from collections.abc import Iterator

# SQuAD's paragraphs, on which the models are trained, mostly have from 500 to 1,200 characters.
MIN_PASSAGE_CHARACTERS, MAX_PASSAGE_CHARACTERS = 400, 1_400

_LINE_BREAK = r"(?>\r\n?|\n)"
_BLANK_LINE = rf"{_LINE_BREAK}[ \t]*+{_LINE_BREAK}"
_ABBREVIATIONS = ("[A-Z]", "Mr", "Mrs", "Ms", "Dr", "Prof", "St", "No", "vs", r"e\.g", r"i\.e")
_NOT_ABBREVIATION = "".join(rf"(?<!\b{abbreviation}\.)" for abbreviation in _ABBREVIATIONS)
_TERMINATOR = rf"[.!?]{_NOT_ABBREVIATION}[\"'\u201d\u2019)\]*_]{{0,4}}+(?:\[\d{{1,3}}\]){{0,8}}+"
_LIST_ITEM = rf"{_LINE_BREAK}(?=[ \t]*+(?:[-*+\u2022|]|#+|\d+[.)]) )"
_HEADING = rf"(?<![^\r\n\ufeff])#+ [^\r\n]*+{_LINE_BREAK}"
_SENTENCE_END = re.compile(rf"{_TERMINATOR}\s++(?![a-z])|{_BLANK_LINE}|{_LIST_ITEM}|{_HEADING}")
# In order of preference. The first requires a terminator, so that a heading stays with the paragraph after it.
_PARAGRAPH_ENDS = [re.compile(rf"{_TERMINATOR}[ \t]*+{separator}") for separator in (_BLANK_LINE, _LINE_BREAK)]
_FALLBACK_BREAKS = [_SENTENCE_END, re.compile(_LINE_BREAK), re.compile(r"\s")]


def split_passages(text: str) -> Iterator[tuple[int, int]]:
    """Yields consecutive ranges that cover `text`. Short paragraphs are merged, and long ones are split."""
    start = 0
    while start < len(text):
        end = _find_passage_end(text, start)
        yield start, end
        start = end


def _find_passage_end(text: str, start: int) -> int:
    min_end = start + MIN_PASSAGE_CHARACTERS
    max_end = min(start + MAX_PASSAGE_CHARACTERS, len(text))
    for pattern in _PARAGRAPH_ENDS:
        if match := pattern.search(text, min_end, max_end):
            return match.end()
    if max_end < len(text):
        for pattern in _FALLBACK_BREAKS:
            # Searching from the middle first keeps both parts of a long paragraph near the usual length.
            if match := pattern.search(text, (min_end + max_end) // 2, max_end) or pattern.search(
                text, min_end, max_end
            ):
                return match.end()
    return max_end


def truncate_to_paragraph(text: str) -> str:
    """Returns `text` up to its first blank line. Models read no whitespace, so their spans can cross one."""
    return re.split(_BLANK_LINE, text, maxsplit=1)[0].rstrip()


def find_sentence(passage: str, start: int, end: int) -> tuple[int, int]:
    """Returns the range of the sentences that contain `passage[start:end]`, without surrounding whitespace."""
    boundaries = [0, *(match.end() for match in _SENTENCE_END.finditer(passage)), len(passage)]
    first, last = max(b for b in boundaries if b <= start), min(b for b in boundaries if b >= end)
    prefix, suffix = passage[first:start].removeprefix("\ufeff").lstrip(), passage[end:last].rstrip()
    return start - len(prefix), end + len(suffix)
