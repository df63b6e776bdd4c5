"""Which spans a decoder may return, and the ranking of distinct answers for `top_k`. It needs no TensorFlow."""

import heapq
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mmn_tf import limits
from mmn_tf.config import DEFAULT_DECODER

_LENGTH_PERCENTILE, _LENGTH_MARGIN = 99, 1.5


class TokenSpan(NamedTuple):
    start: int
    end: int  # Inclusive.
    probability: float


@dataclass(frozen=True)
class SpanDecoder:
    """Selects the span with the highest P(start) P(end), with start <= end and at most `max_tokens` tokens.

    If `is_greedy`, the span must begin at the most probable start.
    """

    max_tokens: int = limits.DEFAULT_ANSWER_TOKENS
    is_greedy: bool = False

    @classmethod
    def from_name(cls, name: str, max_answer_tokens: int | None = None) -> SpanDecoder:
        """`name` is one of `config.DECODERS`; `max_answer_tokens` is the run's bound for the default one."""
        if name == DEFAULT_DECODER:
            return cls(max_answer_tokens or limits.DEFAULT_ANSWER_TOKENS)
        return cls(limits.SHORT_ANSWER_TOKENS if name == "short" else limits.MAX_PASSAGE_TOKENS, name == "greedy")

    def rank_disjoint_spans(
        self, start_probabilities: np.ndarray, end_probabilities: np.ndarray, best_span: TokenSpan
    ) -> Iterator[TokenSpan]:
        """Yields `best_span`, then repeatedly the span that this decoder selects among the tokens not yet used."""
        heap: list[tuple[float, TokenSpan, int, int]] = []  # The best span of each unused range [begin, stop).
        span, begin, stop = best_span, 0, len(start_probabilities)
        while True:
            yield span
            for low, high in ((begin, span.start), (span.end + 1, stop)):
                if low < high:
                    start, end, probability = self._decode(start_probabilities[low:high], end_probabilities[low:high])
                    priority = float(start_probabilities[low + start]) if self.is_greedy else probability
                    heapq.heappush(heap, (-priority, TokenSpan(low + start, low + end, probability), low, high))
            if not heap:
                return
            _, span, begin, stop = heapq.heappop(heap)

    def _decode(self, start_probabilities: np.ndarray, end_probabilities: np.ndarray) -> TokenSpan:
        if self.is_greedy:
            start = int(start_probabilities.argmax())
            end = start + int(end_probabilities[start : start + self.max_tokens].argmax())
        else:
            end = int((_compute_running_max(start_probabilities, self.max_tokens) * end_probabilities).argmax())
            first_start = max(end + 1 - self.max_tokens, 0)
            start = first_start + int(start_probabilities[first_start : end + 1].argmax())
        return TokenSpan(start, end, float(start_probabilities[start] * end_probabilities[end]))


def compute_max_answer_tokens(answer_lengths: Sequence[int]) -> int:
    """Returns the length bound for a model trained on answers of these token counts.

    The percentile ignores outliers in a large data set; the margin admits answers longer than any in a small one.
    """
    length = np.percentile(answer_lengths, _LENGTH_PERCENTILE, method="higher")
    return min(max(math.ceil(_LENGTH_MARGIN * length), limits.DEFAULT_ANSWER_TOKENS), limits.MAX_PASSAGE_TOKENS)


def _compute_running_max(values: np.ndarray, window_size: int) -> np.ndarray:
    """Returns the maximum of the `window_size` values that end at each index."""
    if window_size >= len(values):
        return np.maximum.accumulate(values)
    maxima, covered_size = values.copy(), 1
    while shift := min(covered_size, window_size - covered_size):
        maxima[shift:] = np.maximum(maxima[shift:], maxima[:-shift])
        covered_size += shift
    return maxima
