"""Converts training examples to padded arrays of word pieces. It is picklable, and does not import TensorFlow."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mmn_tf.ops.shape_policy import BatchShape, ShapePolicy
from mmn_tf.preprocessing.padding import encode_texts, measure_axes, pad_array, pad_batch
from mmn_tf.preprocessing.window_plan import plan_windows
from mmn_tf.storage.files import Arrays
from mmn_tf.tasks import TASKS
from mmn_tf.text.tokenized_example import TokenizedExample


@dataclass(frozen=True)
class PieceBatcher:
    """Computes the `arrays` argument of `lay_out_windows`.

    Attributes:
        word_ids: Each token's row in `pieces` and `piece_counts`. Row 0 is padding, and "" is an empty text.
        unknown_id: Replaces the pieces of a word under word dropout.
    """

    task_name: str
    word_ids: Mapping[str, int]
    pieces: np.ndarray
    piece_counts: np.ndarray
    unknown_id: int
    max_positions: int

    def collate(
        self, examples: Sequence[TokenizedExample], shape_policy: ShapePolicy, word_dropout: float, seed: Sequence[int]
    ) -> tuple[Arrays, BatchShape]:
        task = TASKS[self.task_name]
        arrays = task.collate_texts(examples)
        ids = {name: encode_texts(arrays[name], self._look_up_texts).astype(np.int32) for name in task.text_axes}
        plan = plan_windows(np, arrays | ids | {"piece_counts": self.piece_counts}, self.max_positions)
        words = np.unique(np.concatenate([[0], *ids.values()], axis=None))
        sizes = measure_axes(task, ids)
        sizes |= {"window_count": int(plan.window_count.sum()), "window_length": int(plan.window_length.max())}
        shape = shape_policy(BatchShape(len(examples), len(words), **sizes))

        word_indices = np.empty(len(self.pieces), np.int32)
        word_indices[words] = np.arange(len(words))
        arrays = pad_batch(task, arrays | {name: word_indices[ids[name]] for name in ids}, shape)
        words = pad_array(words, [shape.word_count])
        is_dropped = np.random.default_rng(seed).random((len(words), 1)) < word_dropout
        return arrays | {
            "pieces": np.where(is_dropped, self.unknown_id, self.pieces[words]),
            "piece_counts": self.piece_counts[words],
            "window_indices": np.arange(shape.window_count, dtype=np.int32),
            "slot_indices": np.arange(shape.window_length, dtype=np.int32),
        }, shape

    def _look_up_texts(self, texts: Sequence[str]) -> np.ndarray:
        return np.array([self.word_ids[token] for token in " ".join(texts).split(" ")])
