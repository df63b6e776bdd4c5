"""Extracts the visible text of HTML, with the source offset of each character."""

import html
import re
from array import array
from html.parser import HTMLParser

from mmn_tf.documents.document import SourceMap

_HIDDEN_TAGS = frozenset(("script", "style", "template", "noscript", "iframe", "noembed", "noframes", "textarea"))
_INLINE_TAGS = frozenset(
    "a abbr b bdi bdo big cite code data del dfn em font i ins kbd mark nobr q s samp small span strike strong sub sup "  # noqa: SIM905
    "time tt u var wbr".split()
)
_SEPARATORS = dict.fromkeys(("td", "th", "img", "label"), " ") | {"br": "\n"}  # Any other tag ends a paragraph.
_CHARACTER_REFERENCE = re.compile(r"(&#?\w{1,32};?)")


def extract_html_text(source: str) -> tuple[str, SourceMap]:
    parser = _TextExtractor(source)
    parser.feed(source)
    parser.close()
    return "".join(parser.segments), parser.source_map


class _TextExtractor(HTMLParser):
    def __init__(self, source: str) -> None:
        super().__init__()
        self.segments: list[str] = []
        self.source_map = SourceMap(source)
        self._line_starts = array("i", (match.start() for match in re.finditer("(?m)^", source)))
        self._hidden_depth = 0

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self._handle_tag(tag, 1)

    def handle_endtag(self, tag: str) -> None:
        self._handle_tag(tag, -1)

    def handle_startendtag(self, tag: str, attrs: object) -> None:
        self._handle_tag(tag, 0)

    def handle_data(self, data: str) -> None:
        if self._hidden_depth:
            return
        source, start = self.source_map.source, self._get_offset()
        if "<" in data and source.startswith(data, start):  # A "<" that opens no tag.
            self._add_segment(data, start, len(data))
            return
        # `data` has its character references decoded. Decoding each separately gives its length in the source.
        end = source.find("<", start)
        for raw_text in filter(None, _CHARACTER_REFERENCE.split(source[start : end if end >= 0 else None])):
            self._add_segment(re.sub(r"\s", " ", html.unescape(raw_text)), start, len(raw_text))
            start += len(raw_text)

    def _handle_tag(self, tag: str, depth_change: int) -> None:
        if tag in _HIDDEN_TAGS:
            self._hidden_depth = max(self._hidden_depth + depth_change, 0)
        elif tag not in _INLINE_TAGS and self.segments and self.segments[-1] != "\n\n":
            self._add_segment(_SEPARATORS.get(tag, "\n\n"), self._get_offset(), 0)

    def _add_segment(self, text: str, source_start: int, source_length: int) -> None:
        is_indentation = text.isspace() and self.segments[-1:] == ["\n\n"]
        if text and not is_indentation:
            self.segments.append(text)
            self.source_map.add_segment(len(text), source_start, source_start + source_length)

    def _get_offset(self) -> int:
        line, column = self.getpos()
        return self._line_starts[line - 1] + column
