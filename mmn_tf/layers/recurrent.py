"""GRU and LSTM layers."""

from typing import Any

import keras
import tensorflow as tf

from mmn_tf.layers.base import SequenceLayer, Shape, serializable
from mmn_tf.layers.dropout import SequenceDropout
from mmn_tf.ops.masking import get_mask_or_ones
from mmn_tf.ops.rnn import run_rnn
from mmn_tf.ops.shapes import restore_leading_axes

_KERAS_LAYERS = {"gru": keras.layers.GRU, "lstm": keras.layers.LSTM}


@serializable
class Recurrent(SequenceLayer):
    """A GRU or LSTM: [..., length, dim] -> [..., length, directions * units], with zeros at padding.

    Keras layers own the weights, and the selected backend runs them.

    Args:
        kind: "gru" or "lstm".
        units: Size of the state in each direction.
        dropout: Rate on the input.
        bidirectional: Also run backward, and concatenate the two directions.
    """

    def __init__(self, kind: str, units: int, dropout: float = 0.0, bidirectional: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.check_choice("kind", kind, _KERAS_LAYERS)
        self.check_minimum(1, units=units)
        self.units = units
        self.dropout = SequenceDropout(dropout, dtype=self.dtype_policy)
        self.directions = [
            _KERAS_LAYERS[kind](units, return_sequences=True, dtype=self.variable_dtype, name=name)
            for name in (("forward", "backward") if bidirectional else ("forward",))
        ]

    def build(self, x_shape: Shape) -> None:
        for direction in self.directions:
            direction.supports_jit = True  # Keras clears this where cuDNN exists; the XLA backend never calls them.
            direction.build((None, None, x_shape[-1]))

    def call(self, x: tf.Tensor, mask: tf.Tensor | None = None, training: bool | None = None) -> tf.Tensor:
        length = tf.shape(x)[-2]
        rows = tf.reshape(self.dropout(x, training=training), [-1, length, x.shape[-1]])
        row_mask = get_mask_or_ones(mask, x)
        states = run_rnn(self.directions, rows, tf.reshape(row_mask, [-1, length]), bool(training))
        return restore_leading_axes(states, x, trailing_rank=2)

    def compute_output_shape(self, x_shape: Shape) -> Shape:
        return (*x_shape[:-1], len(self.directions) * self.units)
