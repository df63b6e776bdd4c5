"""MPCM's multi-perspective context matching layer."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from mmn_tf.layers.base import SequenceLayer, Shape, serializable
from mmn_tf.layers.dropout import SequenceDropout, apply_dropout_mask
from mmn_tf.ops import masking
from mmn_tf.ops.backend import Backend, get_backend
from mmn_tf.ops.cosine import compute_inverse_norm
from mmn_tf.ops.matmul import apply_affine, matmul
from mmn_tf.ops.shapes import reduce_max

_STRATEGIES = ("full", "max", "mean")


@serializable
class PerspectiveMatching(SequenceLayer):
    """Compares each passage position with the question, as `cosine(W_k * p, W_k * q)` for each perspective k.

    `full` takes for q the question's final state; `max` and `mean` pool the cosines over the question's positions. Each
    strategy has its own W for each direction of the BiLSTM.

    No [passage, question, perspective, unit] tensor is needed: the cosine is `p . (W_k^2 * q / |W_k * q|)` divided by
    `|W_k * p|`, so the mean can be taken on the question's side and the division can follow the maximum.

    Shapes: BiLSTM states [batch, lp, d] and [batch, lq, d], with `question_mask` [batch, lq] ->
    [batch, lp, directions * strategies * perspectives]. With `passage_mask` [batch, lp], the output at padding is
    unspecified.

    Args:
        perspectives: Rows of each W. With 0 there is no W, and one plain cosine.
        strategies: Some of "full", "max" and "mean".
        join_directions: Match both directions as one vector, as Loh does.
        dropout: Rate on both inputs. They use one mask, since independent masks would lower every cosine in training.
    """

    def __init__(
        self,
        perspectives: int = 50,
        strategies: Sequence[str] = _STRATEGIES,
        join_directions: bool = False,
        dropout: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.check_minimum(0, perspectives=perspectives)
        for strategy in strategies or [""]:
            self.check_choice("each of strategies", strategy, _STRATEGIES)
        self.perspectives, self.strategies = perspectives, tuple(strategies)
        self.directions = 1 if join_directions else 2
        self.dropout = SequenceDropout(dropout, dtype=self.dtype_policy)

    def build(self, passage_shape: Shape) -> None:
        dim = (passage_shape[-1] or 0) // self.directions
        self.shape = (self.directions, len(self.strategies), max(self.perspectives, 1), dim)
        if self.perspectives:
            initializer = keras.initializers.RandomNormal(stddev=0.1)
            self.kernel = self.add_weight(name="kernel", shape=self.shape, initializer=initializer)

    def call(
        self,
        passage: tf.Tensor,
        question: tf.Tensor,
        question_mask: tf.Tensor | None = None,
        training: bool | None = None,
        passage_mask: tf.Tensor | None = None,
    ) -> tf.Tensor:
        question_mask = masking.get_mask_or_ones(question_mask, question)
        dropout_mask = self.dropout.sample_mask(passage, training)
        passage, question = apply_dropout_mask(passage, dropout_mask), apply_dropout_mask(question, dropout_mask)
        squares = tf.square(self.kernel) if self.perspectives else tf.ones(self.shape, self.compute_dtype)
        if training or tf.executing_eagerly() or get_backend() is not Backend.CPU:
            return self._match(passage, question, question_mask, squares)
        passage_mask = masking.get_mask_or_ones(passage_mask, passage)
        return self._match_each_row((passage, question), (passage_mask, question_mask), squares)

    def _match_each_row(self, texts: Sequence[tf.Tensor], masks: Sequence[tf.Tensor], squares: tf.Tensor) -> tf.Tensor:
        """Skips trailing padding, whose cost `max` multiplies. One row's intermediate results also fit in the cache."""

        def match_row(row: Sequence[tf.Tensor]) -> tf.Tensor:
            p, q, question_mask, p_length, q_length = row
            matched = self._match(p[None, :p_length], q[None, :q_length], question_mask[None, :q_length], squares)[0]
            return tf.pad(matched, [[0, tf.shape(p)[0] - tf.shape(matched)[0]], [0, 0]])

        rows = (*texts, masks[1], *map(masking.compute_trimmed_lengths, masks))
        spec = tf.TensorSpec(self.compute_output_shape(texts[0].shape[1:]), self.compute_dtype)
        return tf.map_fn(match_row, rows, fn_output_signature=spec, parallel_iterations=1)

    def _match(
        self, passage: tf.Tensor, question: tf.Tensor, question_mask: tf.Tensor, squares: tf.Tensor
    ) -> tf.Tensor:
        """`squares` is the elementwise square of each W."""
        final_state = masking.gather_final_states(question, question_mask)[:, None]
        first_state = masking.gather_first_state(question, question_mask)[:, None]
        # Padding repeats the first word, which leaves every maximum as it is.
        question = tf.where(question_mask[..., None], question, first_state)
        mean_weights = masking.make_mean_weights(question_mask, self.compute_dtype)

        matches = []
        sides = (tf.split(x, self.directions, -1) for x in (passage, question, final_state))
        for p, q, last, matrices in zip(*sides, tf.unstack(squares), strict=True):
            numerators = [
                _pool_numerators(strategy, p, _compute_keys(last if strategy == "full" else q, w2), mean_weights)
                for strategy, w2 in zip(self.strategies, tf.unstack(matrices), strict=True)
            ]
            norms = apply_affine(tf.square(p), tf.transpose(tf.reshape(matrices, [-1, p.shape[-1]])))
            matches.append(tf.concat(numerators, -1) * compute_inverse_norm(norms))
        return tf.concat(matches, -1)

    def compute_output_shape(self, passage_shape: Shape) -> Shape:
        return (*passage_shape[:-1], self.directions * len(self.strategies) * max(self.perspectives, 1))


def _compute_keys(q: tf.Tensor, w2: tf.Tensor) -> tf.Tensor:
    """`W_k^2 * q / |W_k * q|`: [batch, lq, d] and [perspectives, d] -> [batch, lq, perspectives, d]."""
    scale = compute_inverse_norm(apply_affine(tf.square(q), tf.transpose(w2)))
    return matmul(scale[..., None], q[:, :, None]) * w2


def _pool_numerators(strategy: str, p: tf.Tensor, keys: tf.Tensor, mean_weights: tf.Tensor) -> tf.Tensor:
    """The pooled numerators of the cosines: [batch, lp, perspectives]."""
    batch, length, (perspectives, dim) = tf.shape(keys)[0], tf.shape(keys)[1], keys.shape[2:]
    if strategy == "max":
        numerators = matmul(tf.reshape(keys, [batch, -1, dim]), p, transpose_b=True)
        maxima = reduce_max(tf.reshape(numerators, [batch, length, -1]), 1)
        return tf.linalg.matrix_transpose(tf.reshape(maxima, [batch, perspectives, -1]))
    if strategy == "mean":
        keys = matmul(mean_weights[:, None], tf.reshape(keys, [batch, length, perspectives * dim]))
    return matmul(p, tf.reshape(keys, [batch, perspectives, dim]), transpose_b=True)
