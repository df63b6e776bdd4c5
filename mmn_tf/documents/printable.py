"""Makes users' text safe to write to a terminal."""

import re


def escape_unprintable(text: str) -> str:
    """Replaces control and format characters, line breaks included, with Python's backslash escapes."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def format_single_line(text: str) -> str:
    """Replaces each run of whitespace with one space, and escapes the remaining unprintable characters."""
    return escape_unprintable(re.sub(r"\s+", " ", text))
