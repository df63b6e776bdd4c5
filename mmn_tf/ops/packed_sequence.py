"""The order in which a recurrent loop visits a padded batch.

Rows are sorted by descending length, so the active rows of a step are a prefix. Each step gathers their values directly
from a batch-major table, which has one slot for each (token, direction). That table is never transposed or reversed.
"""

from typing import NamedTuple

import tensorflow as tf

from mmn_tf.ops.shapes import round_up

# oneDNN compiles a kernel for each number of rows, so that number is rounded up to this many significant bits. The
# extra rows are idle: their results are never collected.
_ROW_BITS = 3


class SlotMap(NamedTuple):
    """Relates the loop's visits to the slots of a table."""

    slots_by_step: tf.TensorArray
    visit_of_slot: tf.Tensor  # From 1, or 0 for padding.


class PackedSequenceIndex:
    """Built from a boolean `mask`, [rows, length]. Padding may be at any position.

    Attributes:
        unpadded: The slots of a table that has only the unmasked tokens. Idle rows read the first token.
        padded: The slots of a table that has every position of `mask`. Idle rows read one position past the last.
    """

    def __init__(self, mask: tf.Tensor, direction_count: int) -> None:
        self.direction_count, self.row_count = direction_count, round_up(tf.shape(mask)[0], _ROW_BITS)
        padded_indices = tf.cast(tf.where(tf.reshape(mask, [-1]))[:, 0], tf.int32)
        lengths = tf.pad(tf.math.count_nonzero(mask, 1, dtype=tf.int32), [[0, self.row_count - tf.shape(mask)[0]]])
        row_starts = tf.cumsum(lengths, exclusive=True)  # Among the unmasked tokens.
        lengths, rows = tf.math.top_k(lengths, self.row_count)
        self.step_count = tf.reduce_max(lengths)

        # These are [steps, directions, rows].
        time = tf.range(self.step_count)[:, None, None]
        positions = tf.concat([time + 0 * lengths, lengths - 1 - time][:direction_count], 1)
        running = tf.broadcast_to(tf.cast(time < lengths, tf.int32), tf.shape(positions))
        tokens = (tf.gather(row_starts, rows) + positions) * running
        counts = round_up(tf.reduce_sum(running, 2, keepdims=True), _ROW_BITS)

        # From here on there is one entry for each visit, in order.
        visits, sizes = tf.where(tf.range(self.row_count) < counts), tf.reduce_sum(counts, [1, 2])
        tokens, running = tf.gather_nd(tokens, visits), tf.gather_nd(running, visits)
        visit_numbers = tf.range(1, tf.size(tokens) + 1) * running

        def map_slots(token_indices: tf.Tensor, token_count: tf.Tensor) -> SlotMap:
            slots = token_indices * direction_count + tf.cast(visits[:, 1], tf.int32)
            visit_of_slot = tf.math.unsorted_segment_sum(visit_numbers, slots * running, token_count * direction_count)
            return SlotMap(self.create_array(tf.int32, [None]).split(slots, sizes), visit_of_slot)

        self.unpadded = map_slots(tokens, tf.size(padded_indices))
        self.padded = map_slots(tf.where(running > 0, tf.gather(padded_indices, tokens), tf.size(mask)), tf.size(mask))

    def create_array(self, dtype: tf.DType, shape: list[int | None], extra: int = 0) -> tf.TensorArray:
        """Holds one tensor for each step, and `extra` more."""
        return tf.TensorArray(
            dtype, self.step_count + extra, element_shape=shape, infer_shape=False, clear_after_read=False
        )

    def read(self, table: tf.Tensor, slot_map: SlotMap, step: tf.Tensor) -> tf.Tensor:
        """[slots, dim] -> the step's [directions, rows, dim], in float32."""
        slots = tf.reshape(slot_map.slots_by_step.read(step), [self.direction_count, -1])
        return tf.cast(tf.gather(table, slots), tf.float32)

    def create_results(self, dim: int, dtype: tf.DType) -> tf.TensorArray:
        """The array that `write` appends to. Its first element is a row of zeros, which `collect` gives to padding."""
        return self.create_array(dtype, [None, dim], extra=1).write(0, tf.zeros([1, dim], dtype))

    def write(self, results: tf.TensorArray, step: tf.Tensor, result: tf.Tensor) -> tf.TensorArray:
        return results.write(step + 1, tf.reshape(tf.cast(result, results.dtype), [-1, result.shape[-1]]))

    def collect(self, results: tf.TensorArray, slot_map: SlotMap) -> tf.Tensor:
        """The steps' results as a table, [slots, dim]."""
        return tf.gather(results.concat(), slot_map.visit_of_slot)
