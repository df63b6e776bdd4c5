"""String and row operations for the export graph."""

import tensorflow as tf


def reduce_all_per_row(values: tf.Tensor) -> tf.Tensor:
    return tf.reduce_all(values, list(range(1, values.shape.rank)))


def count_joined_tokens(texts: tf.Tensor) -> tf.Tensor:
    space_counts = tf.strings.length(texts) - tf.strings.length(tf.strings.regex_replace(texts, " ", ""))
    return tf.where(texts == "", 0, space_counts + 1)


def join_tokens(tokens: tf.Tensor) -> tf.Tensor:
    """Joins the last axis with spaces, and skips empty strings."""
    return tf.strings.strip(tf.strings.regex_replace(tf.strings.reduce_join(tokens, -1, separator=" "), "  +", " "))
