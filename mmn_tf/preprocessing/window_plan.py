"""The number and the sizes of the windows in which a pretrained encoder reads each example.

A window is `[CLS] question [SEP] option [SEP] ... option [SEP] part of the passage [SEP]`. All options start at the
same position id, so only the longest reduces the positions that remain for the passage.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

_MIN_OVERLAP_DIVISOR = 4  # Consecutive windows share at least a quarter of their passage pieces.


class WindowPlan(NamedTuple):
    """Counts of word pieces, [batch], except for `option_lengths`, [batch, options], and `window_count`."""

    question_length: Any  # With [CLS] and [SEP].
    option_lengths: Any  # With [SEP]; 0 for a padding option.
    prefix_length: Any  # The question and all options.
    passage_position: Any  # The position id of a window's first passage piece.
    passage_length: Any
    excerpt_length: Any  # The passage pieces in each window.
    window_length: Any
    window_count: Any


def get_piece_limits(max_positions: int) -> dict[str, int]:
    """Returns the piece counts at which the question and each option are truncated."""
    return {"question": max_positions // 4, "options": max_positions // 8}


def plan_windows(ops: Any, arrays: Mapping[str, Any], max_positions: int) -> WindowPlan:
    """`ops` is `numpy` or `keras.ops`. `arrays` has the task's masks, and its texts as indices into `piece_counts`."""
    limits = get_piece_limits(max_positions)

    def count_pieces(name: str) -> Any:
        return ops.sum(ops.take(arrays["piece_counts"], arrays[name], axis=0), axis=-1)

    question_length = ops.minimum(count_pieces("question"), limits["question"]) + 2
    option_lengths = 0 * question_length[:, None]
    if "options" in arrays:
        option_lengths = ops.where(arrays["offered"], ops.minimum(count_pieces("options"), limits["options"]) + 1, 0)
    prefix_length = question_length + ops.sum(option_lengths, axis=1)
    passage_position = question_length + ops.max(option_lengths, axis=1)
    passage_length, capacity = count_pieces("passage"), max_positions - passage_position - 1
    excerpt_length, max_stride = ops.minimum(passage_length, capacity), capacity - capacity // _MIN_OVERLAP_DIVISOR
    return WindowPlan(
        question_length,
        option_lengths,
        prefix_length,
        passage_position,
        passage_length,
        excerpt_length,
        window_length=prefix_length + excerpt_length + 1,
        window_count=1 + (passage_length - excerpt_length + max_stride - 1) // max_stride,
    )
