"""Dropout with one mask for each sequence."""

from typing import Any

import keras
import tensorflow as tf

from mmn_tf.layers.base import SequenceLayer, Shape, serializable
from mmn_tf.ops.random import get_replica_id, sample_dropout_mask


@serializable
class SequenceDropout(SequenceLayer):
    """Drops the same features at every position, and in every option, of a batch row (Gal and Ghahramani 2016).

    Options differ by little, and independent masks would add more noise than that. Under tf.distribute each replica
    samples its own masks.
    """

    def __init__(self, rate: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not 0 <= rate < 1:
            raise ValueError(f"SequenceDropout: the dropout rate must be at least 0 and below 1; received {rate!r}")
        self.rate = rate
        self.seeds = keras.random.SeedGenerator() if rate else None
        self.built = True

    def sample_mask(self, reference: tf.Tensor, training: bool | None) -> tf.Tensor | None:
        """Returns a new mask, [batch, 1, ..., dim], scaled to preserve the mean; or None if nothing is dropped."""
        if not training or self.seeds is None:
            return None
        return sample_dropout_mask(reference, self.rate, self.seeds.next(), get_replica_id())

    def call(self, x: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        return apply_dropout_mask(x, self.sample_mask(x, training))

    def compute_output_shape(self, x_shape: Shape) -> Shape:
        return x_shape


def apply_dropout_mask(x: tf.Tensor, mask: tf.Tensor | None) -> tf.Tensor:
    """Applies a mask from `SequenceDropout.sample_mask`."""
    return x if mask is None else x * mask
