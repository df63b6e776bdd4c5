"""MPCM's filter layer."""

from typing import Any

import tensorflow as tf

from mmn_tf.layers.base import Layer, Shape, serializable
from mmn_tf.ops import masking
from mmn_tf.ops.cosine import compute_inverse_norm
from mmn_tf.ops.matmul import matmul
from mmn_tf.ops.shapes import reduce_max


@serializable
class RelevancyFilter(Layer):
    """Scales each passage word by its relevancy: its highest cosine with any word of the question.

    Shapes: [batch, lp, d] and [batch, lq, d], with `question_mask` [batch, lq] -> the scaled passage [batch, lp, d] and
    the relevancy [batch, lp].
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.built = True

    def call(
        self, passage: tf.Tensor, question: tf.Tensor, question_mask: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        question *= compute_inverse_norm(tf.reduce_sum(tf.square(question), -1, keepdims=True))
        similarities = matmul(question, passage, transpose_b=True)  # [batch, lq, lp]
        if question_mask is not None:
            similarities += masking.make_attention_bias(question_mask, similarities.dtype)[..., None]
        inverse_norms = compute_inverse_norm(tf.reduce_sum(tf.square(passage), -1, keepdims=True))
        relevancy = reduce_max(similarities, 1)[..., None] * inverse_norms
        return passage * relevancy, tf.squeeze(relevancy, -1)

    def compute_mask(self, inputs: Any, previous_mask: Any) -> Any:
        return [previous_mask] * 2

    def compute_output_shape(self, passage_shape: Shape) -> tuple[Shape, Shape]:
        return passage_shape, passage_shape[:-1]
