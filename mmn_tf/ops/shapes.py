"""Arithmetic on sizes that are known only when a graph runs."""

import tensorflow as tf


def restore_leading_axes(x: tf.Tensor, reference: tf.Tensor, trailing_rank: int) -> tf.Tensor:
    """Reshapes `x` to the leading axes of `reference`, followed by its own last `trailing_rank` axes."""
    # A list of sizes, since Grappler cannot infer the rank from slices with negative bounds and logs an error.
    leading_sizes = tf.unstack(tf.shape(reference), reference.shape.rank)[:-trailing_rank]
    reshaped = tf.reshape(x, [*leading_sizes, *tf.unstack(tf.shape(x), x.shape.rank)[-trailing_rank:]])
    reshaped.set_shape(reference.shape[:-trailing_rank] + x.shape[-trailing_rank:])
    return reshaped


def round_up(size: tf.Tensor, bit_count: int) -> tf.Tensor:
    """`shape_policy.round_up_size` for tensors."""
    steps = tf.constant([2**i for i in range(24)])
    exponent = tf.reduce_sum(tf.cast(tf.expand_dims(size, -1) > steps * 2**bit_count, tf.int32), -1)
    return size + -size % tf.gather(steps, exponent)


def reduce_max(x: tf.Tensor, axis: int) -> tf.Tensor:
    """`tf.reduce_max`, whose gradient would compute the reduced shape on a GPU and copy it to the host."""
    return tf.squeeze(tf.reduce_max(x, axis, keepdims=True), axis)
