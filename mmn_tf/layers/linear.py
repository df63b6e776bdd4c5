"""A dense layer with dropout on its input."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from mmn_tf.layers.base import SequenceLayer, Shape, serializable
from mmn_tf.layers.dropout import SequenceDropout
from mmn_tf.ops.matmul import apply_affine


@serializable
class Linear(SequenceLayer):
    """`activation(W [x1; x2; ...] + b)`: [..., dim] -> [..., units].

    Given a list, it multiplies each part by its own rows of W and adds the results. The parts are never concatenated,
    and one that the options share is multiplied once.
    """

    def __init__(
        self, units: int, activation: str | None = None, dropout: float = 0.0, use_bias: bool = True, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.check_minimum(1, units=units)
        self.units, self.activation, self.use_bias = units, keras.activations.get(activation), use_bias
        self.dropout = SequenceDropout(dropout, dtype=self.dtype_policy)

    def build(self, x_shape: Any) -> None:
        self.input_dims = [shape[-1] for shape in _list_shapes(x_shape)]
        self.kernel = self.add_weight(
            name="kernel", shape=(sum(self.input_dims), self.units), initializer="glorot_uniform"
        )
        self.bias = self.add_weight(name="bias", shape=(self.units,), initializer="zeros") if self.use_bias else None

    def call(self, x: tf.Tensor | Sequence[tf.Tensor], training: bool | None = None) -> tf.Tensor:
        first, *others = (self.dropout(part, training=training) for part in tf.nest.flatten(x))
        if not others:
            return apply_affine(first, self.kernel, self.bias, self.activation)
        kernel, *kernels = tf.split(self.kernel, self.input_dims)
        y = sum(
            (apply_affine(*pair) for pair in zip(others, kernels, strict=True)), apply_affine(first, kernel, self.bias)
        )
        return self.activation(y)

    def compute_output_shape(self, x_shape: Any) -> Shape:
        return (*_list_shapes(x_shape)[-1][:-1], self.units)


def _list_shapes(shape: Any) -> Sequence[Any]:
    return shape if isinstance(shape[0], list | tuple) else [shape]
