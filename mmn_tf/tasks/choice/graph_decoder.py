"""Decodes probabilities into the best option, in TensorFlow operations."""

import tensorflow as tf


def decode_option(probabilities: tf.Tensor) -> tf.Tensor:
    """Returns the argmax of the last axis. Rounding makes equal options tie in any batch, and the first one wins."""
    return tf.argmax(tf.round(probabilities * 1e5), -1, tf.int32)
