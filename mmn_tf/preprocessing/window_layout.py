"""Arranges a batch's word pieces in the windows of a `WindowPlan`. No shape depends on a tensor's values."""

from typing import NamedTuple

import keras
import tensorflow as tf

from mmn_tf.preprocessing.window_plan import WindowPlan, get_piece_limits, plan_windows
from mmn_tf.tasks.task import Tensors


class _Items(NamedTuple):
    """Each row's words and special pieces, in the order of a window. Every field is [batch, items]."""

    piece_count: tf.Tensor
    piece_offset: tf.Tensor  # The index of the item's first piece in the flat piece table.
    word_index: tf.Tensor  # As in the result of `lay_out_windows`.
    option_number: tf.Tensor  # From 1; 0 outside the options.
    position_shift: tf.Tensor  # The total length of the preceding options, for an option.


def lay_out_windows(arrays: Tensors, text_names: list[str], max_positions: int, special_ids: list[int]) -> Tensors:
    """Returns the model's inputs, with `piece_ids` instead of `vectors`.

    Args:
        arrays: The task's texts as indices into `pieces` [words, pieces] and `piece_counts` [words]; its masks; and
            the ranges `window_indices` and `slot_indices`, whose sizes are the shape of the windows.
        text_names: The task's texts.
        max_positions: The size of the encoder's position table.
        special_ids: The ids of [CLS] and [SEP].

    Returns:
        The texts, with 0 for padding and truncated words; the masks; and these arrays, [windows, length]:
        `piece_ids`, `positions` and `segments`; `option_numbers`, which is 0 outside the options and -1 for padding;
        and `word_indices`, the index of the piece's word in the flattened and concatenated texts, or else -1.
    """
    batch_plan = plan_windows(keras.ops, arrays, max_positions)
    items, texts = _list_items(arrays, text_names, batch_plan, get_piece_limits(max_positions))
    piece_table = tf.concat([special_ids, tf.reshape(arrays["pieces"], [-1])], 0)

    # Padding windows repeat the last row, and none of their pieces belongs to a word.
    windows, slots = arrays["window_indices"], arrays["slot_indices"][None]
    window_ends = tf.cumsum(batch_plan.window_count)
    rows = tf.searchsorted(window_ends[:-1], windows, "right")
    plan = WindowPlan(*(tf.gather(field, rows)[:, None] for field in batch_plan))
    rank = (windows - tf.gather(window_ends, rows))[:, None] + plan.window_count  # Among the row's windows.
    start, is_most_central = _select_excerpts(plan, rank, slots - plan.prefix_length)

    is_passage, is_last = slots >= plan.prefix_length, slots >= plan.window_length - 1
    offsets, item_ends = tf.where(is_passage, slots + start, slots), tf.cumsum(items.piece_count, 1)
    indices = tf.searchsorted(tf.gather(item_ends[:, :-1], rows), offsets, "right")
    indices += rows[:, None] * tf.shape(item_ends)[1]
    item, item_end = tf.nest.map_structure(lambda x: tf.gather(tf.reshape(x, [-1]), indices), (items, item_ends))
    table_indices = tf.where(is_last, 1, item.piece_offset + offsets - (item_end - item.piece_count))
    positions = slots - tf.where(is_passage, plan.prefix_length - plan.passage_position, item.position_shift)
    is_pooled = (rank < plan.window_count) & ~is_last & (~is_passage | is_most_central)
    masks = {name: value for name, value in arrays.items() if value.dtype == tf.bool}
    layout = {
        "piece_ids": tf.gather(piece_table, table_indices),
        "positions": tf.minimum(positions, max_positions - 1),
        "segments": tf.cast(is_passage, tf.int32),
        "option_numbers": tf.where(slots < plan.window_length, item.option_number, -1),
        "word_indices": tf.where(is_pooled, item.word_index, -1),
    }
    return texts | masks | layout


def _select_excerpts(plan: WindowPlan, rank: tf.Tensor, offsets: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Spaces a passage's excerpts evenly. Two consecutive ones divide their overlap at its midpoint.

    Returns each window's first passage piece, and whether the piece at each of `offsets` has most context there.
    """
    last_rank, last_start = plan.window_count - 1, plan.passage_length - plan.excerpt_length
    previous, start, following = (
        tf.clip_by_value(rank + step, 0, last_rank) * last_start // tf.maximum(last_rank, 1) for step in (-1, 0, 1)
    )
    is_after_previous = (rank == 0) | (2 * offsets >= previous - start + plan.excerpt_length)
    is_before_following = (rank == last_rank) | (2 * offsets < following - start + plan.excerpt_length)
    return start, is_after_previous & is_before_following


def _list_items(
    arrays: Tensors, text_names: list[str], plan: WindowPlan, limits: dict[str, int]
) -> tuple[_Items, Tensors]:
    """Also returns the texts without their truncated words. The piece table starts with [CLS] and [SEP]."""
    words, texts, word_count = {}, {}, 0
    for name in text_names:
        text = texts[name] = arrays[name]
        counts, zeros = tf.gather(arrays["piece_counts"], text), tf.zeros_like(text)
        if name in limits:
            remaining_counts = tf.maximum(limits[name] - tf.cumsum(counts, -1, exclusive=True), 0)
            counts, texts[name] = tf.minimum(counts, remaining_counts), tf.where(remaining_counts > 0, text, 0)
        word_indices = word_count + tf.reshape(tf.range(tf.size(text)), tf.shape(text))
        words[name] = _Items(counts, 2 + text * arrays["pieces"].shape[1], word_indices, zeros, zeros)
        word_count += tf.size(text)

    def create_special_piece(piece_offset: int, count: tf.Tensor) -> _Items:
        zeros = tf.zeros_like(count)
        return _Items(count, zeros + piece_offset, zeros - 1, zeros, zeros)

    ones = tf.ones_like(plan.question_length)[:, None]
    parts = [create_special_piece(0, ones), words["question"], create_special_piece(1, ones)]
    if "options" in words:
        lengths = plan.option_lengths[:, :, None]
        options = _concatenate_items([words["options"], create_special_piece(1, tf.sign(lengths))])
        options = options._replace(
            option_number=options.option_number + tf.cumsum(tf.ones_like(lengths), 1),
            position_shift=options.position_shift + tf.cumsum(lengths, 1, exclusive=True),
        )
        parts.append(_Items(*(tf.reshape(field, [tf.shape(field)[0], -1]) for field in options)))
    return _concatenate_items([*parts, words["passage"]]), texts


def _concatenate_items(parts: list[_Items]) -> _Items:
    return _Items(*(tf.concat(fields, -1) for fields in zip(*parts, strict=True)))
