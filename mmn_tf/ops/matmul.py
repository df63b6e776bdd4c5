"""Matmuls for the selected backend."""

from collections.abc import Callable

import tensorflow as tf

from mmn_tf.ops import onednn_matmul
from mmn_tf.ops.backend import Backend, get_backend
from mmn_tf.ops.shapes import restore_leading_axes


def apply_affine(
    x: tf.Tensor,
    kernel: tf.Tensor,
    bias: tf.Tensor | None = None,
    activation: Callable[[tf.Tensor], tf.Tensor] | None = None,
) -> tf.Tensor:
    """`activation(x @ kernel + bias)`, as one 2-D matmul."""

    def transform_rows(rows: tf.Tensor) -> tf.Tensor:
        y = _multiply(rows, tf.convert_to_tensor(kernel))
        y = y if bias is None else tf.nn.bias_add(y, bias)
        return y if activation is None else activation(y)

    rows = tf.reshape(x, [-1, x.shape[-1]])
    y = onednn_matmul.map_padded_rows(transform_rows, rows) if get_backend() is Backend.CPU else transform_rows(rows)
    return restore_leading_axes(y, x, trailing_rank=1)


def matmul(a: tf.Tensor, b: tf.Tensor, transpose_b: bool = False) -> tf.Tensor:
    """A batched matmul. Where all options share `b`, their rows are stacked into one matmul with it."""
    if a.shape.rank == 4 and b.shape[1] == 1:
        shape = tf.shape(a)
        stacked = _multiply(tf.reshape(a, [shape[0], -1, shape[3]]), tf.squeeze(b, 1), transpose_b)
        result = tf.reshape(stacked, [shape[0], shape[1], shape[2], -1])
        result.set_shape(a.shape[:3] + b.shape[2 if transpose_b else 3])
        return result
    return _multiply(a, b, transpose_b)


def _multiply(a: tf.Tensor, b: tf.Tensor, transpose_b: bool = False) -> tf.Tensor:
    if get_backend() is Backend.CPU:
        return onednn_matmul.multiply(a, b, transpose_b)
    return tf.matmul(a, b, transpose_b=transpose_b)
