"""Pads a training batch's arrays of word ids, in NumPy."""

from collections.abc import Callable, Sequence

import numpy as np

from mmn_tf.ops.shape_policy import BatchShape
from mmn_tf.storage.files import Arrays
from mmn_tf.tasks.task import Task


def encode_texts(texts: np.ndarray, look_up_ids: Callable[[Sequence[str]], np.ndarray]) -> np.ndarray:
    """Returns each token's id, on a new last axis. `look_up_ids` gives those of several texts as one vector."""
    lengths = np.array([text.count(" ") + 1 for text in texts.flat])
    ids = np.zeros((len(lengths), lengths.max()), np.intp)
    ids[np.arange(ids.shape[1]) < lengths[:, None]] = look_up_ids(texts.ravel().tolist())
    return ids.reshape(*texts.shape, -1)


def measure_axes(task: Task, ids: Arrays) -> dict[str, int]:
    """Returns the size of each axis of the texts in `ids`, by its name in `BatchShape`."""
    return {axis: size for name in ids for axis, size in zip(task.text_axes[name], ids[name].shape[1:], strict=True)}


def pad_batch(task: Task, arrays: Arrays, shape: BatchShape) -> Arrays:
    """Pads the task's texts and masks to `shape`. Added rows repeat the first ones."""
    rows = np.arange(shape.row_count) % len(arrays["passage"])
    return {
        name: pad_array(arrays[name][rows], [len(rows), *(getattr(shape, axis) for axis in axes)])
        for name, axes in (task.text_axes | task.mask_axes).items()
    }


def pad_array(array: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    padded = np.zeros(shape, array.dtype)
    padded[tuple(map(slice, array.shape))] = array
    return padded
