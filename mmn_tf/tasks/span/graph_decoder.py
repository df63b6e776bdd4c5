"""Decodes probabilities into the best span, in TensorFlow operations."""

import tensorflow as tf

from mmn_tf.tasks.calibration import MIN_PROBABILITY
from mmn_tf.tasks.span.decoder import SpanDecoder

_MASKED = -1.0  # Below every probability.


def count_passage_tokens(tokens: tf.Tensor) -> tf.Tensor:
    """Takes strings padded with "", [batch, length]. An empty passage has one placeholder token."""
    return tf.maximum(tf.math.count_nonzero(tokens, 1, dtype=tf.int32), 1)


def separate_no_answer(
    start_probabilities: tf.Tensor, end_probabilities: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Takes distributions whose last class is "no answer", [batch, length + 1].

    Returns:
        Both distributions given that there is an answer, and the log-odds that there is none, [batch]. Outcomes
        in which only one of the distributions selects "no answer" are excluded.
    """
    start, end = (part[:, :-1] for part in (start_probabilities, end_probabilities))
    start_total, end_total = (tf.maximum(tf.reduce_sum(part, 1), MIN_PROBABILITY) for part in (start, end))
    no_answer = tf.maximum(tf.stack([start_probabilities[:, -1], end_probabilities[:, -1]]), MIN_PROBABILITY)
    log_odds = tf.reduce_sum(tf.math.log(no_answer / tf.stack([start_total, end_total])), 0)
    return start / start_total[:, None], end / end_total[:, None], log_odds


def decode_span(
    start_probabilities: tf.Tensor, end_probabilities: tf.Tensor, lengths: tf.Tensor, decoder: SpanDecoder
) -> dict[str, tf.Tensor]:
    """Returns each row's best span, in memory linear in the passage length.

    Args:
        start_probabilities: [batch, length].
        end_probabilities: [batch, length].
        lengths: The token count of each passage, [batch].
        decoder: The constraints on the span.

    Returns:
        The `start` and `end` token indices (both inclusive) and the `probability`, each [batch].
    """
    padded_length = tf.shape(start_probabilities)[1]
    positions = tf.range(padded_length)
    window_size = tf.minimum(padded_length, decoder.max_tokens)
    if decoder.is_greedy:
        is_best_start = positions == tf.argmax(start_probabilities, 1, tf.int32)[:, None]
        start_probabilities = tf.where(is_best_start, start_probabilities, _MASKED)
    max_start_probabilities = _compute_running_max(start_probabilities, window_size)
    is_valid_end = (positions < lengths[:, None]) & (max_start_probabilities >= 0)
    probabilities = tf.where(is_valid_end, max_start_probabilities * end_probabilities, _MASKED)
    end = tf.argmax(probabilities, 1, tf.int32)

    distances = end[:, None] - positions
    start = tf.argmax(tf.where((distances >= 0) & (distances < window_size), start_probabilities, _MASKED), 1, tf.int32)
    return {"start": start, "end": end, "probability": tf.reduce_max(probabilities, 1)}


def _compute_running_max(values: tf.Tensor, window_size: tf.Tensor) -> tf.Tensor:
    """Returns the maximum of the `window_size` values that end at each index of a row, in log2(window_size) steps."""

    def extend_window(covered_size: tf.Tensor, maxima: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        shift = tf.minimum(covered_size, window_size - covered_size)
        shifted = tf.pad(maxima[:, :-shift], [[0, 0], [shift, 0]], constant_values=_MASKED)
        return covered_size + shift, tf.ensure_shape(tf.maximum(maxima, shifted), maxima.shape)

    return tf.while_loop(lambda covered_size, _: covered_size < window_size, extend_window, (tf.constant(1), values))[1]
