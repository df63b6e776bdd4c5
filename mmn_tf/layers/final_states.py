"""Concatenates the final forward and backward states of a bidirectional RNN."""

from typing import Any

import tensorflow as tf

from mmn_tf.layers.base import Layer, Shape, serializable
from mmn_tf.ops import masking


@serializable
class FinalStates(Layer):
    """The last forward state and the first backward one: [batch, l, d], with `mask` [batch, l] -> [batch, d]."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.built = True

    def call(self, states: tf.Tensor, mask: tf.Tensor | None = None) -> tf.Tensor:
        return masking.gather_final_states(states, masking.get_mask_or_ones(mask, states))

    def compute_output_shape(self, states_shape: Shape) -> Shape:
        return (states_shape[0], states_shape[2])
