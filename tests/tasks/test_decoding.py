import numpy as np
import pytest
import tensorflow as tf

from mmn_tf.tasks.span.decoder import SpanDecoder, TokenSpan, compute_max_answer_tokens
from mmn_tf.tasks.span.graph_decoder import decode_span
from tests.helpers import pad_rows


def rank_by_brute_force(start, end, max_tokens, is_greedy):
    """Sorts all spans, and selects each one that overlaps no earlier selection."""
    spans = [(first, last) for first in range(len(start)) for last in range(first, len(end))[:max_tokens]]
    spans.sort(key=lambda span: (start[span[0]] * is_greedy, start[span[0]] * end[span[1]]), reverse=True)
    ranked_spans = []
    for first, last in spans:
        if all(last < other[0] or other[1] < first for other in ranked_spans):
            ranked_spans.append((first, last, start[first] * end[last]))
    return ranked_spans


@pytest.mark.parametrize(
    ("name", "stored_bound", "max_tokens"),
    [
        ("bounded", None, 30),
        ("bounded", 1, 1),
        ("bounded", 7, 7),
        ("joint", 7, None),
        ("greedy", 7, None),
        ("short", 7, 16),
    ],
)
def test_decoding_matches_brute_force(name, stored_bound, max_tokens):
    rng, decoder = np.random.default_rng(0), SpanDecoder.from_name(name, stored_bound)
    lengths = [1, 2, 6, *rng.integers(1, 70, 25)]
    starts, ends = ([rng.dirichlet(np.ones(length)).astype(np.float32) for length in lengths] for _ in range(2))
    outputs = decode_span(
        tf.constant(pad_rows(starts)), tf.constant(pad_rows(ends)), tf.constant(lengths, tf.int32), decoder
    )
    for row, (start, end) in enumerate(zip(starts, ends, strict=True)):
        best_span = TokenSpan(*(outputs[field][row].numpy() for field in TokenSpan._fields))
        expected = rank_by_brute_force(start, end, max_tokens, name == "greedy")
        assert list(decoder.rank_disjoint_spans(start, end, best_span)) == expected


@pytest.mark.parametrize(
    ("lengths", "expected"),
    [([1, 2, 3], 30), ([40, 60, 50], 90), ([3] * 500 + [5000], 30), ([3] * 95 + [100] * 5, 150), ([20_000], 20_000)],
)
def test_answer_bound_covers_long_answers_and_ignores_outliers(lengths, expected):
    assert compute_max_answer_tokens(lengths) == expected
