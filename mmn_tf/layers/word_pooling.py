"""Reduces the states of word pieces to those of words."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from mmn_tf.layers.base import Layer, Shape, serializable


@serializable
class WordPooling(Layer):
    """Averages each word's pieces. A word without any has a zero vector.

    Shapes: `states` [windows, length, dim], `word_indices` [windows, length] and `texts`, each [batch, ..., words] ->
    [batch, ..., words, dim] for each text. `word_indices` index the flattened and concatenated texts; -1 is no word.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.built = True

    def call(self, states: tf.Tensor, word_indices: tf.Tensor, texts: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        sizes, dim = [tf.size(text) for text in texts], states.shape[-1]
        sums, counts = (
            tf.math.unsorted_segment_sum(tf.cast(values, tf.float32), word_indices, sum(sizes))
            for values in (states, tf.ones_like(word_indices))
        )
        means = tf.cast(sums / tf.maximum(counts, 1)[:, None], states.dtype)
        return [
            tf.reshape(part, [*tf.unstack(tf.shape(text)), dim])
            for part, text in zip(tf.split(means, tf.stack(sizes), num=len(sizes)), texts, strict=True)
        ]

    def compute_output_shape(self, states_shape: Shape, texts_shape: Sequence[Shape]) -> list[Shape]:
        return [(*shape, states_shape[-1]) for shape in texts_shape]
