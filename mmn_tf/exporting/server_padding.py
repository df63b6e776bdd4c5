"""Detects the padding that a batching server adds to string tensors.

With `pad_variable_length_inputs`, TensorFlow Serving pads each request's tensor with its own first element, not with
"". A padded request is therefore a run of consecutive rows that all end with the first element of the run's first row.
Unpadded input can match that pattern too, such as a passage that begins and ends with a quotation mark. The pattern is
unambiguous only if the client's own "" padding precedes it.
"""

import tensorflow as tf


def remove_server_padding(tokens: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Takes strings [batch, texts, length]. Returns the more probable and the less probable unpadded tensor.

    Padding is replaced by "". The two differ only in the rows where it is ambiguous.
    """
    batch_size, text_count, length = tf.unstack(tf.shape(tokens), 3)
    last_elements = tf.strings.reduce_join(tokens[:, -1:, -1:], [1, 2])  # Slices, since an axis may be empty.
    is_suspect = _find_padded_requests(tf.strings.reduce_join(tokens[:, :1, :1], [1, 2]), last_elements)
    is_pad_value = (tokens == last_elements[:, None, None]) & is_suspect[:, None, None]
    is_padded_text = _mask_trailing_run(tf.reduce_all(is_pad_value, 2))
    is_padded_column = _mask_trailing_run(tf.reduce_all(is_pad_value, 1))
    stripped = tf.where(is_padded_text[:, :, None] | is_padded_column[:, None, :], "", tokens)

    padded_text_counts, padded_column_counts = (
        tf.math.count_nonzero(mask, 1, dtype=tf.int32) for mask in (is_padded_text, is_padded_column)
    )
    is_last_text = tf.range(text_count) == (text_count - 1 - padded_text_counts)[:, None]
    is_last_column = tf.range(length) == (length - 1 - padded_column_counts)[:, None]
    is_empty = stripped == ""
    is_unambiguous = tf.reduce_all(is_empty | ~is_last_column[:, None, :], [1, 2]) | (
        (padded_column_counts == 0) & tf.reduce_all(is_empty | ~is_last_text[:, :, None], [1, 2])
    )

    # A server pads only batches of several requests, so one repeated element in a single row is the client's.
    is_literal = (batch_size == 1) & (padded_text_counts == 0) & (padded_column_counts == 1)
    # With one string for each text, the pattern is a repeated option, which keeps its probability.
    prefer_literal = is_literal | (length == 1)
    probable = tf.where((prefer_literal & ~is_unambiguous)[:, None, None], tokens, stripped)
    alternative = tf.where((is_unambiguous | (prefer_literal & ~is_literal))[:, None, None], stripped, tokens)
    return probable, alternative


def _find_padded_requests(first_elements: tf.Tensor, last_elements: tf.Tensor) -> tf.Tensor:
    """True for each row i that has a row j <= i such that rows j to i all end with the first element of row j."""
    indices = tf.range(tf.size(last_elements))
    run_ids = tf.cumsum(tf.cast((last_elements != tf.roll(last_elements, 1, 0)) & (indices > 0), tf.int32))
    candidates = tf.where(first_elements == last_elements, indices, tf.size(indices))
    return tf.gather(tf.math.segment_min(candidates, run_ids), run_ids) <= indices


def _mask_trailing_run(mask: tf.Tensor) -> tf.Tensor:
    """Returns the mask of the run of True values that ends each row, except index 0, which is never padding."""
    mask &= tf.range(tf.shape(mask)[1]) > 0
    return tf.cumsum(tf.cast(~mask, tf.int32), 1, reverse=True) == 0
