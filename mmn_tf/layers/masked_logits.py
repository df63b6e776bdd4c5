"""The last layer of every model."""

from typing import Any

import tensorflow as tf

from mmn_tf.layers.base import Layer, Shape, serializable
from mmn_tf.ops import masking


@serializable
class MaskedLogits(Layer):
    """Turns scores [batch, n] or [batch, n, 1] into float32 logits that give padding zero probability.

    The result has the shape of `valid`, [batch, m] with m <= n.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"dtype": "float32"})
        self.built = True

    def call(self, scores: tf.Tensor, valid: tf.Tensor) -> tf.Tensor:
        batch, size = tf.unstack(tf.shape(valid))
        return tf.where(valid, tf.reshape(scores, [batch, -1])[:, :size], masking.MASKED)

    def compute_output_shape(self, scores_shape: Shape, valid_shape: Shape) -> Shape:
        return valid_shape
