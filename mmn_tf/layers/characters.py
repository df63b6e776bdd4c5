"""Word embeddings composed from characters: [words, characters] of ids, 0 for padding -> [words, units]."""

from typing import Any

import keras
import tensorflow as tf

from mmn_tf.layers.base import Layer, Shape, serializable
from mmn_tf.layers.recurrent import Recurrent
from mmn_tf.ops import masking
from mmn_tf.ops.matmul import apply_affine
from mmn_tf.ops.shapes import reduce_max

BYTE_VOCABULARY_SIZE = 257  # Padding and the 256 bytes of UTF-8.


class _CharacterEmbedding(Layer):
    def __init__(self, units: int, character_width: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.check_minimum(1, units=units, character_width=character_width)
        self.units, self.character_width = units, character_width

    def build(self, characters_shape: Shape) -> None:
        shape, initializer = (BYTE_VOCABULARY_SIZE, self.character_width), keras.initializers.RandomNormal(stddev=0.3)
        self.table = self.add_weight(name="table", shape=shape, initializer=initializer, autocast=False)

    def embed(self, characters: tf.Tensor) -> tf.Tensor:
        return tf.cast(tf.gather(self.table, characters), self.compute_dtype)

    def compute_output_shape(self, characters_shape: Shape) -> Shape:
        return (characters_shape[0], self.units)


@serializable
class CharacterCnn(_CharacterEmbedding):
    """A convolution with ReLU, then the maximum over the word: BiDAF's (Seo et al. 2016), which MMN follows."""

    def __init__(self, units: int = 100, character_width: int = 8, window: int = 5, **kwargs: Any) -> None:
        super().__init__(units, character_width, **kwargs)
        self.check_minimum(1, window=window)
        self.window = window

    def build(self, characters_shape: Shape) -> None:
        super().build(characters_shape)
        shape = (self.window * self.character_width, self.units)
        self.kernel = self.add_weight(name="kernel", shape=shape, initializer="glorot_uniform")
        self.bias = self.add_weight(name="bias", shape=(self.units,), initializer="zeros")

    def call(self, characters: tf.Tensor) -> tf.Tensor:
        window_count = characters.shape[1] - self.window + 1
        windows = tf.stack([characters[:, start : start + self.window] for start in range(window_count)])
        windows = self.embed(windows)  # [windows, words, window, character_width]
        windows = tf.reshape(windows, [window_count, -1, self.window * self.character_width])
        return tf.nn.relu(reduce_max(apply_affine(windows, self.kernel), 0) + self.bias)


@serializable
class CharacterLstm(_CharacterEmbedding):
    """The last state of an LSTM over the word, as in MPCM."""

    def __init__(self, units: int = 100, character_width: int = 20, **kwargs: Any) -> None:
        super().__init__(units, character_width, **kwargs)
        self.lstm = Recurrent("lstm", units, bidirectional=False, dtype=self.dtype_policy, name="lstm")

    def build(self, characters_shape: Shape) -> None:
        super().build(characters_shape)
        self.lstm.build((*characters_shape, self.character_width))

    def call(self, characters: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        mask = characters > 0
        return masking.gather_last_state(self.lstm(self.embed(characters), mask=mask, training=training), mask)
