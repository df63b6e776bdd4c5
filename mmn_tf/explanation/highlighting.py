"""Splits a passage into segments that are highlighted by a weight for each token."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mmn_tf.example import Example
from mmn_tf.text.tokenized_example import TokenizedExample

_MIN_OPACITY = 0.04  # Lower opacity is not visible.


@dataclass(frozen=True)
class TextSegment:
    """A substring of the passage, with its highlight opacity from 0 to 1 and the value that it represents."""

    text: str
    opacity: float = 0.0
    value: float | None = None


def highlight_span(example: Example, start: int, end: int, value: float | None = None) -> list[TextSegment]:
    passage = example.passage
    return [TextSegment(passage[:start]), TextSegment(passage[start:end], 1.0, value), TextSegment(passage[end:])]


def highlight_tokens(tokenized: TokenizedExample, values: np.ndarray) -> Iterator[TextSegment]:
    """Yields the whole passage, with opacity rising from the median of `values` to their maximum."""
    baseline = min(float(np.median(values)), 0.9 * float(values.max()))
    opacities = (values - baseline) / max(values.max() - baseline, 1e-12)
    passage, offset = tokenized.example.passage, 0
    for (start, end), opacity, value in zip(tokenized.compute_offsets().tolist(), opacities, values, strict=False):
        if opacity >= _MIN_OPACITY:
            yield TextSegment(passage[offset:start])
            yield TextSegment(passage[start:end], float(opacity), float(value))
            offset = end
    yield TextSegment(passage[offset:])


def find_peak_phrase(tokenized: TokenizedExample, weights: np.ndarray, context_size: int = 5) -> tuple[str, str, str]:
    """Returns the token with the highest weight, between up to `context_size` tokens of context on each side."""
    offsets, index, passage = tokenized.compute_offsets(), int(weights.argmax()), tokenized.example.passage
    start, end = offsets[index]
    context = offsets[max(index - context_size, 0) : index + context_size + 1]
    return passage[context[0, 0] : start], passage[start:end], passage[end : context[-1, 1]]
