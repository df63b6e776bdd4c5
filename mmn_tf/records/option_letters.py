"""Converts between an option's index and its letter."""


def get_option_letter(index: int) -> str:
    return chr(ord("A") + index)


def parse_option_letter(letter: str) -> int:
    return ord(letter.upper()) - ord("A")
