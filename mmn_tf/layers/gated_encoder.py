"""MMN's context encoder."""

from typing import Any

import tensorflow as tf

from mmn_tf.layers.base import SequenceLayer, Shape, serializable
from mmn_tf.layers.linear import Linear
from mmn_tf.layers.recurrent import Recurrent


@serializable
class GatedEncoder(SequenceLayer):
    """Mixes each word's own vector with its context (MMN, eq. 2-4).

        H = BiGRU(E)        z = sigmoid(W [E; H] + b)        output = E * z + H * (1 - z)

    Shapes: [..., l, d], with `mask` [..., l] -> [..., l, d]. d must be even.

    Args:
        dropout: Rate on the inputs of the BiGRU and the gate.
        highway: The paper's ablation, in which ReLU(W' H + b') replaces E and the gate's only input is H.
    """

    def __init__(self, dropout: float = 0.0, highway: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rate, self.highway = dropout, highway

    def build(self, words_shape: Shape) -> None:
        hidden_dim = self.check_even_dim("words", words_shape)
        self.gru = Recurrent("gru", hidden_dim // 2, self.rate, dtype=self.dtype_policy, name="gru")
        self.gru.build(words_shape)
        self.gate = Linear(hidden_dim, "sigmoid", self.rate, dtype=self.dtype_policy, name="gate")
        self.gate.build([words_shape] * (1 if self.highway else 2))
        if self.highway:
            self.transform = Linear(hidden_dim, "relu", self.rate, dtype=self.dtype_policy, name="transform")
            self.transform.build(words_shape)

    def call(self, words: tf.Tensor, mask: tf.Tensor | None = None, training: bool | None = None) -> tf.Tensor:
        context = self.gru(words, mask=mask, training=training)
        gate = self.gate([context] if self.highway else [words, context], training=training)
        carried = self.transform(context, training=training) if self.highway else words
        return context + gate * (carried - context)

    def compute_output_shape(self, words_shape: Shape) -> Shape:
        return words_shape
