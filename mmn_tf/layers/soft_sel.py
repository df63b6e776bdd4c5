"""MMN's attention operation."""

from typing import Any

import keras
import tensorflow as tf

from mmn_tf.layers.base import Layer, Shape, serializable
from mmn_tf.layers.dropout import SequenceDropout, apply_dropout_mask
from mmn_tf.ops import masking
from mmn_tf.ops.matmul import apply_affine, matmul


@serializable
class SoftSel(Layer):
    """For each position of `first`, the part of `second` that is most relevant to it (MMN, eq. 5-7).

        G = first W second^T        output = softmax(G) second

    Shapes: [..., l1, d] and [..., l2, d], with `second_mask` [..., l2] -> [..., l1, d].

    Args:
        dropout: Rate on `first`.
        long_first: Multiply W into `second` rather than `first`: the same result, faster when `first` is the longer.
        return_attention: Also return softmax(G), [..., l1, l2].
        sharpness: W starts as the identity times this.
    """

    def __init__(
        self,
        dropout: float = 0.0,
        long_first: bool = False,
        return_attention: bool = False,
        sharpness: float = 2.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.long_first, self.return_attention, self.sharpness = long_first, return_attention, sharpness
        self.dropout = SequenceDropout(dropout, dtype=self.dtype_policy)

    def build(self, first_shape: Shape, second_shape: Shape) -> None:
        # Initialise `kernel` to `sharpness * I`, so that the initial scores are scaled dot products.
        identity = keras.initializers.Identity(gain=self.sharpness)
        self.kernel = self.add_weight(name="kernel", shape=(first_shape[-1], second_shape[-1]), initializer=identity)

    def call(
        self, first: tf.Tensor, second: tf.Tensor, second_mask: tf.Tensor | None = None, training: bool | None = None
    ) -> Any:
        dropout_mask = self.dropout.sample_mask(first, training)
        if self.long_first:
            keys = apply_dropout_mask(apply_affine(second, tf.transpose(self.kernel)), dropout_mask)
            scores = tf.linalg.matrix_transpose(matmul(keys, first, transpose_b=True))
        else:
            scores = matmul(
                apply_affine(apply_dropout_mask(first, dropout_mask), self.kernel), second, transpose_b=True
            )
        attention = masking.compute_masked_softmax(scores, None if second_mask is None else second_mask[..., None, :])
        output = matmul(attention, second)
        return (output, attention) if self.return_attention else output

    def compute_mask(self, inputs: Any, previous_mask: Any) -> Any:
        return [previous_mask] * 2 if self.return_attention else previous_mask

    def compute_output_shape(self, first_shape: Shape, second_shape: Shape) -> Any:
        leading = [b if a == 1 else a for a, b in zip(first_shape[:-2], second_shape[:-2], strict=True)]
        output, attention = ((*leading, first_shape[-2], last) for last in (second_shape[-1], second_shape[-2]))
        return (output, attention) if self.return_attention else output
