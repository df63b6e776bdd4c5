"""The layout of a teacher's outputs, in NumPy."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mmn_tf.tasks.task import NO_ANSWER

UNUSED = -1e9  # The log-probability of an entry that holds no class.
SPAN_CLASS_COUNT = 16  # The classes that are kept of a start or end distribution.


class TeacherOutputs(NamedTuple):
    """The most probable classes of each distribution. Both arrays are [examples, distributions, k].

    An example whose entries are all `UNUSED` has no teacher output, and is trained on its label alone.
    """

    indices: np.ndarray  # int32: a token, an option, or `NO_ANSWER`.
    log_probabilities: np.ndarray  # float32, without calibration or temperature.

    @classmethod
    def from_probabilities(cls, probabilities: np.ndarray, k: int, can_abstain: bool) -> TeacherOutputs:
        """Takes [examples, distributions, classes]. If `can_abstain`, the last class is "no answer"."""
        class_count = probabilities.shape[-1]
        padded = np.pad(probabilities, [(0, 0), (0, 0), (0, max(k - class_count, 0))])
        indices = np.argsort(-padded, kind="stable")[..., :k]
        largest = np.take_along_axis(padded, indices, -1)
        if can_abstain:
            indices = np.where(indices == class_count - 1, NO_ANSWER, indices)
        with np.errstate(divide="ignore"):
            return cls(indices.astype(np.int32), np.log(largest, dtype=np.float32)).mask_entries(largest == 0)

    def select_rows(self, rows: Sequence[int] | np.ndarray) -> TeacherOutputs:
        return TeacherOutputs(self.indices[rows], self.log_probabilities[rows])

    def mask_entries(self, is_unused: np.ndarray) -> TeacherOutputs:
        return TeacherOutputs(np.where(is_unused, 0, self.indices), np.where(is_unused, UNUSED, self.log_probabilities))

    def mask_rows(self, is_unused: Sequence[bool] | np.ndarray) -> TeacherOutputs:
        return self.mask_entries(np.asarray(is_unused)[:, None, None])
