"""The text of one file or PDF page, and the mapping of its offsets to locations in the file."""

import bisect
import re
from array import array
from dataclasses import dataclass
from typing import NamedTuple

# Control characters other than whitespace, zero-width spaces and byte-order marks.
_INVISIBLE = r"[\x00-\x08\x0e-\x1b\x7f-\x9f\u200b\ufeff]"
_TERMINAL_ESCAPE = r"\x1b\[[0-9;?]{0,32}[A-Za-z]"
_MARKDOWN_SYNTAX = (
    r"\]\([^()\s]{0,500}\)",  # The target of a link or an image.
    r"!?\[(?=[^\[\]]{0,300}\]\()",  # Its opening bracket.
    r"</?[A-Za-z][A-Za-z0-9]{0,20}(?:\s[^<>]{0,500})?/?>",
    r"(?<![^\r\n\ufeff])[#>]+",  # The marker of a heading or a quotation.
    r"[*`|]+|[-=~]{3,}|(?<!\w)_+|(?<!_)_++(?!\w)",
)
_PLAIN_TEXT_MASK = re.compile(f"{_TERMINAL_ESCAPE}|{_INVISIBLE}")
_MARKDOWN_MASK = re.compile("|".join((_PLAIN_TEXT_MASK.pattern, *_MARKDOWN_SYNTAX)))


class Location(NamedTuple):
    line: int  # Of `start`, from 1.
    start: int
    end: int


class SourceMap:
    """Maps offsets in extracted text to offsets in `source`. The text is a concatenation of segments."""

    def __init__(self, source: str) -> None:
        self.source = source
        self._text_offsets, self._source_starts, self._source_ends = array("i", [0]), array("i"), array("i")

    def add_segment(self, text_length: int, source_start: int, source_end: int) -> None:
        self._text_offsets.append(self._text_offsets[-1] + text_length)
        self._source_starts.append(source_start)
        self._source_ends.append(source_end)

    def map_span(self, start: int, end: int) -> tuple[int, int]:
        offsets = self._text_offsets
        first, last = bisect.bisect_right(offsets, start) - 1, bisect.bisect_left(offsets, end) - 1
        source_end = self._source_starts[last] + end - offsets[last]
        return (
            self._source_starts[first] + start - offsets[first],
            self._source_ends[last] if end == offsets[last + 1] else source_end,
        )


@dataclass(frozen=True, eq=False)
class Document:
    """Searchable text. Without a `source_map`, offsets in `text` are the ones that are reported."""

    path: str
    text: str
    page: int | None = None  # From 1, for a PDF.
    is_markdown: bool = False
    source_map: SourceMap | None = None

    def mask_markup(self, start: int, end: int) -> str:
        """Returns `text[start:end]` with markup and control characters replaced by spaces, so offsets are unchanged."""
        mask = _MARKDOWN_MASK if self.is_markdown else _PLAIN_TEXT_MASK
        return mask.sub(lambda match: " " * len(match[0]), self.text[start:end])

    def locate_span(self, start: int, end: int) -> Location:
        """Returns the location of `text[start:end]` in the file. A line ends with LF, CRLF or CR."""
        source = self.text
        if self.source_map:
            source, (start, end) = self.source_map.source, self.source_map.map_span(start, end)
        break_count = source.count("\n", 0, start) + source.count("\r", 0, start) - source.count("\r\n", 0, start)
        return Location(break_count + 1, start, end)
