"""spaCy's English tokens, and their offsets in the original text.

A tokenised text is one string with a space between tokens. Whitespace is never a token, so the tokens are the text's
other characters, in order.
"""

import functools
from typing import Any

import numpy as np

from mmn_tf import limits

_MAX_VOCABULARY_SIZE = 50_000


@functools.cache
def load_spacy_english() -> Any:
    import spacy  # The import takes a second, which most commands can skip.

    return spacy.blank("en")


@functools.lru_cache(maxsize=2**16)
def split_word(word: str) -> str:
    """Tokenises one run of characters without whitespace. spaCy ignores its context, so the result can be cached."""
    if len(word) > limits.MAX_SPLIT_WORD_CHARACTERS:
        return word
    english = load_spacy_english()
    if len(english.vocab) > _MAX_VOCABULARY_SIZE:  # spaCy keeps every token that it has seen, until it is discarded.
        load_spacy_english.cache_clear()
    return " ".join(token.text for token in english.tokenizer(word))


def tokenize(text: str) -> str:
    return " ".join(map(split_word, text.split()))


def count_tokens(tokens: str) -> int:
    return tokens.count(" ") + 1 if tokens else 0


@functools.lru_cache(maxsize=16)
def compute_token_offsets(text: str, tokens: str) -> np.ndarray:
    """Returns the start and end of each token, in code points of `text`: [tokens, 2]."""
    offsets, end = [], 0
    for token in tokens.split():
        start = text.index(token, end)
        end = start + len(token)
        offsets.append((start, end))
    return np.array(offsets).reshape(-1, 2)


def find_covering_tokens(offsets: np.ndarray, start: int, end: int) -> tuple[int, int]:
    """Returns the first and last token that overlap the characters [start, end)."""
    return int(np.searchsorted(offsets[:, 1], start, "right")), int(np.searchsorted(offsets[:, 0], end)) - 1
