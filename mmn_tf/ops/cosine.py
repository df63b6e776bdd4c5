"""The denominator of the cosine similarity."""

import tensorflow as tf


def compute_inverse_norm(squares: tf.Tensor) -> tf.Tensor:
    """One over the norm, given the sum of squares. A zero vector gets cosine 0 and a finite gradient."""
    return tf.math.rsqrt(squares + 1e-12)
