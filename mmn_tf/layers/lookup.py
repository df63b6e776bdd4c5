"""Expands a batch's distinct words to its texts."""

from typing import Any

import tensorflow as tf

from mmn_tf.layers.base import Layer, Shape, serializable


@serializable
class WordLookup(Layer):
    """Gathers each token's word vector: [words, dim] and ids [...] -> [..., dim]."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.built = True

    def call(self, words: tf.Tensor, ids: tf.Tensor) -> tf.Tensor:
        # In float32, since the gradient of a frequent word is a sum of hundreds of terms.
        return tf.cast(tf.gather(tf.cast(words, tf.float32), ids), words.dtype)

    def compute_output_shape(self, words_shape: Shape, ids_shape: Shape) -> Shape:
        return (*ids_shape, words_shape[-1])
