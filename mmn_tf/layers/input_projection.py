"""MMN's projection layer."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from mmn_tf.layers.base import Layer, Shape, serializable
from mmn_tf.layers.linear import Linear
from mmn_tf.layers.lookup import WordLookup
from mmn_tf.ops.matmul import apply_affine


@serializable
class InputProjection(Layer):
    """`ReLU(W [word; features] + b)` for every token of several texts (MMN, eq. 1).

    The word's part of the matmul is computed once for each distinct word, which also has one dropout mask.

    Shapes: [words, dim] or a list of its parts, then for each text `ids` [..., l] and binary features
    `flags` [..., l, f] -> for each text [..., l, units].
    """

    def __init__(self, units: int, dropout: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = units
        self.project = Linear(units, dropout=dropout, dtype=self.dtype_policy, name="words")
        self.lookup = WordLookup(dtype=self.dtype_policy)

    def build(self, words_shape: Any, flags_shape: Sequence[Shape]) -> None:
        self.project.build(words_shape)
        shape = (flags_shape[0][-1], self.units)
        self.flag_kernel = self.add_weight(name="flag_kernel", shape=shape, initializer="lecun_uniform")

    def call(
        self, words: Any, ids: Sequence[tf.Tensor], flags: Sequence[tf.Tensor], training: bool | None = None
    ) -> list[tf.Tensor]:
        projected = self.project(words, training=training)
        return [
            tf.nn.relu(self.lookup(projected, text) + apply_affine(features, self.flag_kernel))
            for text, features in zip(ids, flags, strict=True)
        ]

    def compute_output_shape(self, words_shape: Any, flags_shape: Sequence[Shape]) -> list[Shape]:
        return [(*shape[:-1], self.units) for shape in flags_shape]
