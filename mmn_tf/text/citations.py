"""Removes citation markers, as in `Marsh.[4]`, from the end of an answer.

spaCy splits that word into `Marsh.[4` and `]`, so no span of tokens is only the name. The rewrites use the syntax that
Python's `re` and RE2 share, so that an export applies the same ones. Their result is always a prefix of the answer.
"""

import re

_NUMBERS = "[0-9]{1,3}(?: ?[-,\u2013] ?[0-9]{1,3})*"
_LABEL = f"(?:{_NUMBERS}|[a-z]|(?:note|nb|citation|clarification)(?: [0-9]+| needed)?)"
_MARKER = rf"\[{_LABEL} ?\]"  # The `tokens` signature joins tokens with spaces.
_MARKERS = rf"(?:{_MARKER}){{0,20}}\[{_LABEL}(?: ?\])?$"

# (pattern, replacement), applied in order.
REWRITES = (
    # After an abbreviation, which keeps its period: `U.S.[4]`.
    (rf"((?:^|[^A-Za-z0-9])(?:[A-Za-z]\.[A-Za-z]|Co|Corp|Inc|Jr|Ltd|Sr|St|etc)\.)[,;:]?{_MARKERS}", r"\1"),
    # After punctuation, which is removed too: `Marsh.[4]`.
    (rf"([^ .,;:!?])[.,;:!?]{{1,3}}{_MARKERS}", r"\1"),
    # Directly after a word, only if the answer ends inside the marker, since `values[4]` may be a subscript.
    (rf"([^ \]])(?:{_MARKER}){{0,20}}\[{_LABEL}$", r"\1"),
)


def strip_citation_markers(answer: str) -> str:
    if "[" in answer:
        for pattern, replacement in REWRITES:
            answer = re.sub(pattern, replacement, answer)
    return answer
