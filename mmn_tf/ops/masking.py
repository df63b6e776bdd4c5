"""Operations that exclude a sequence's padding, which may be at any position."""

import tensorflow as tf

# Below any score, yet finite: a row that is all padding gives no NaN.
MASKED = -1e9


def get_mask_or_ones(mask: tf.Tensor | None, sequence: tf.Tensor) -> tf.Tensor:
    """`mask`, broadcast to all but the last axis of `sequence`. Without one, no position is padding."""
    return tf.broadcast_to(True if mask is None else tf.cast(mask, tf.bool), tf.shape(sequence)[:-1])


def compute_trimmed_lengths(mask: tf.Tensor) -> tf.Tensor:
    """Each row's length without its trailing padding, and at least 1: [batch, length] -> [batch]."""
    return tf.maximum(tf.reduce_max(tf.cast(mask, tf.int32) * tf.range(1, tf.shape(mask)[1] + 1), 1), 1)


def make_attention_bias(mask: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """Zero where `mask` is true and `MASKED` elsewhere."""
    return tf.cast(tf.where(mask, 0.0, MASKED), dtype)


def make_mean_weights(mask: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """Weights that average the unmasked positions of the last axis."""
    weights = tf.cast(mask, dtype)
    return weights / tf.maximum(tf.reduce_sum(weights, -1, keepdims=True), 1)


def compute_masked_softmax(scores: tf.Tensor, mask: tf.Tensor | None) -> tf.Tensor:
    """A softmax over the last axis, in float32, that gives padding no weight."""
    logits = tf.cast(scores, tf.float32)
    if mask is not None:
        logits += make_attention_bias(mask, tf.float32)
    return tf.cast(tf.nn.softmax(logits), scores.dtype)


def gather_first_state(states: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """The state at each row's first unmasked position: [batch, length, dim] -> [batch, dim]."""
    return _gather_end_state(states, mask, first=True)


def gather_last_state(states: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """The state at each row's last unmasked position: [batch, length, dim] -> [batch, dim]."""
    return _gather_end_state(states, mask, first=False)


def gather_final_states(states: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """The final state of each direction of a bidirectional RNN: [batch, length, dim] -> [batch, dim]."""
    forward, backward = tf.split(states, 2, -1)
    return tf.concat([gather_last_state(forward, mask), gather_first_state(backward, mask)], -1)


def _gather_end_state(states: tf.Tensor, mask: tf.Tensor, first: bool) -> tf.Tensor:
    weights = tf.cast(mask, tf.float32)
    indices = tf.argmax(weights * tf.cumsum(weights, -1, reverse=first), -1)
    return tf.gather(tf.reshape(states, [-1, states.shape[-1]]), compute_row_offsets(mask) + indices)


def compute_row_offsets(mask: tf.Tensor) -> tf.Tensor:
    """Where each row of `mask` starts once it is flattened: [batch].

    In int64, and without `tf.range` or `batch_dims`, so that a GPU copies nothing to the host.
    """
    return tf.cumsum(tf.reduce_sum(tf.ones_like(mask, tf.int64), 1), exclusive=True)
