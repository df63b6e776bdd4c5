"""The interface between the export graph and each task's outputs."""

from typing import ClassVar, NamedTuple, Protocol

import tensorflow as tf

from mmn_tf.inference.ensemble import Ensemble
from mmn_tf.tasks.task import Tensors


class PreparedBatch(NamedTuple):
    texts: Tensors  # As from `Task.collate_texts`.
    is_valid: tf.Tensor  # Whether each row is within the task's own limits.
    option_counts: tf.Tensor
    default_outputs: Tensors  # The outputs of invalid rows.


class TaskExporter(Protocol):
    """In `texts`, each string is a text's tokens joined by spaces.

    Attributes:
        decision_outputs: The outputs that identify the answer.
    """

    decision_outputs: ClassVar[tuple[str, ...]]

    def prepare_batch(self, texts: Tensors, token_counts: Tensors, can_abstain: bool) -> PreparedBatch:
        """Adds the task's masks, and validates the rows."""

    def predict_bucket(self, ensemble: Ensemble, texts: Tensors) -> Tensors:
        """Returns the outputs of some valid rows, with the keys and the other axes of `default_outputs`."""

    def reject_rows(self, outputs: Tensors, is_valid: tf.Tensor) -> Tensors:
        """Restores the default outputs where `is_valid` is false."""

    def add_text_answer(self, outputs: Tensors, raw_texts: Tensors, texts: Tensors) -> Tensors:
        """Returns the outputs of the `serving_default` signature, whose inputs were `raw_texts`."""

    def add_token_answer(self, outputs: Tensors, tokens: Tensors, texts: Tensors) -> Tensors:
        """Returns the outputs of the `tokens` signature, whose inputs were `tokens`."""
