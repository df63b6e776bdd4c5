"""Predicts a batch of any size and content inside a graph, for exports.

Invalid rows return default outputs and do not raise an error for the batch. Valid rows are bucketed by length, so that
one long passage adds neither time nor memory to the others.
"""

import functools

import tensorflow as tf

from mmn_tf import limits
from mmn_tf.exporting.task_exporter import TaskExporter
from mmn_tf.exporting.tensor_utils import count_joined_tokens
from mmn_tf.inference import memory
from mmn_tf.inference.ensemble import Ensemble
from mmn_tf.ops.shape_policy import EXPORT_LENGTH_BITS
from mmn_tf.ops.shapes import round_up
from mmn_tf.preprocessing import batching
from mmn_tf.tasks.task import Tensors

_MAX_TOKENS = {
    "passage": limits.MAX_PASSAGE_TOKENS,
    "question": limits.MAX_QUESTION_TOKENS,
    "options": limits.MAX_OPTION_TOKENS,
}
_MAX_BUCKET_ROWS, _MAX_BUCKET_TOKENS = 32, 16 * batching.TOKENS_PER_EXAMPLE
_PARALLEL_BUCKETS = 4
_MAX_BUCKET_BYTES = memory.BUDGET_BYTES / _PARALLEL_BUCKETS


def predict_in_buckets(ensemble: Ensemble, exporter: TaskExporter, texts: Tensors, is_valid: tf.Tensor) -> Tensors:
    """Returns the outputs of every row, with `valid`.

    Args:
        ensemble: The model.
        exporter: That of the model's task.
        texts: The task's texts. Each string is its tokens joined by spaces.
        is_valid: False for the rows that the caller has already rejected, [batch].
    """
    token_counts = {name: count_joined_tokens(text) for name, text in texts.items()}
    lengths = {name: tf.reduce_max(counts, list(range(1, counts.shape.rank))) for name, counts in token_counts.items()}
    for name, length in lengths.items():
        is_valid &= (length > 0) & (length <= _MAX_TOKENS[name])
    passage_lengths = lengths.pop("passage")
    short_text_lengths = functools.reduce(tf.maximum, lengths.values())
    texts, is_valid_for_task, option_counts, default_outputs = exporter.prepare_batch(
        texts, token_counts, ensemble.task.can_abstain
    )
    is_valid &= is_valid_for_task

    rows = tf.where(is_valid)[:, 0]
    rows = tf.gather(rows, tf.argsort(tf.gather(passage_lengths, rows), stable=True))
    bucket_lengths = round_up(tf.gather(passage_lengths, rows), EXPORT_LENGTH_BITS)
    max_short_text_length, max_option_count = (
        tf.cast(tf.reduce_max(tf.gather(sizes, rows)), tf.float32) for sizes in (short_text_lengths, option_counts)
    )
    row_bytes = ensemble.task.estimate_example_bytes(
        tf.cast(bucket_lengths, tf.float32), max_short_text_length, max_option_count
    )
    boundaries, parallel_count = _split_into_buckets(bucket_lengths, row_bytes)

    def predict_bucket(index: tf.Tensor, outputs: Tensors) -> tuple[tf.Tensor, Tensors]:
        bucket_rows = rows[boundaries[index] : boundaries[index + 1]]
        updates = exporter.predict_bucket(
            ensemble, {name: tf.gather(text, bucket_rows) for name, text in texts.items()}
        )
        return index + 1, {
            name: tf.tensor_scatter_nd_update(output, bucket_rows[:, None], updates[name])
            for name, output in outputs.items()
        }

    def predict_concurrent_buckets(first_index: tf.Tensor, outputs: Tensors) -> tuple[tf.Tensor, Tensors]:
        stop = tf.maximum(parallel_count, first_index + 1)
        return tf.while_loop(
            lambda index, _: index < stop, predict_bucket, (first_index, outputs), parallel_iterations=_PARALLEL_BUCKETS
        )

    bucket_count = tf.size(boundaries) - 1
    _, outputs = tf.while_loop(
        lambda index, _: index < bucket_count, predict_concurrent_buckets, (0, default_outputs), parallel_iterations=1
    )
    return outputs | {"valid": is_valid}


def _split_into_buckets(bucket_lengths: tf.Tensor, row_bytes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Takes rows sorted by length. Returns the bucket boundaries, and how many leading buckets may run concurrently."""
    max_rows = tf.minimum(_MAX_BUCKET_TOKENS // bucket_lengths, tf.cast(_MAX_BUCKET_BYTES / row_bytes, tf.int32))
    row_count = tf.size(bucket_lengths)
    rank = tf.range(row_count) - tf.searchsorted(bucket_lengths, bucket_lengths)  # Among the rows of equal length.
    starts = tf.cast(tf.where(rank % tf.clip_by_value(max_rows, 1, _MAX_BUCKET_ROWS) == 0)[:, 0], tf.int32)
    parallel_count = tf.math.count_nonzero(tf.gather(row_bytes, starts) <= _MAX_BUCKET_BYTES, dtype=tf.int32)
    return tf.concat([starts, [row_count]], 0), parallel_count
