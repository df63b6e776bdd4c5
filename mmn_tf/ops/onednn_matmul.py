"""Matmuls for the CPU backend, which avoid oneDNN's compilation for each shape.

`tf.matmul` goes to oneDNN, which compiles a kernel for each new shape, at about a millisecond and half a megabyte each.
Nearly every batch has new shapes. So float32 uses `BatchMatMulV3`, the one matmul that bypasses that compiler and is as
fast on large operands. bfloat16 has no other fast kernel, so it is used where padding keeps the shapes few.
"""

import functools
from collections.abc import Callable

import tensorflow as tf

from mmn_tf.ops.backend import is_exporting
from mmn_tf.ops.shape_policy import PASSAGE_LENGTH_BITS
from mmn_tf.ops.shapes import round_up
from mmn_tf.ops.shared_function import trace_shared_function

_BLOCK_SIZE, _ROW_BLOCK_SIZE = 16, 64


def map_padded_rows(function: Callable[[tf.Tensor], tf.Tensor], rows: tf.Tensor) -> tf.Tensor:
    """`function(rows)`, with a bfloat16 row count rounded up."""
    if rows.dtype != tf.bfloat16:
        return function(rows)
    y = function(_pad_rows(rows))
    return tf.ensure_shape(tf.slice(y, [0, 0], [tf.shape(rows)[0], -1]), [None, y.shape[-1]])


def sum_outer_products(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """`a^T @ b`: [rows, m] and [rows, n] -> [m, n]."""
    if a.dtype != tf.bfloat16:
        return _run_kernel(a, b, True, False)
    return tf.matmul(_pad_rows(a), _pad_rows(b), transpose_a=True)


def _pad_rows(rows: tf.Tensor) -> tf.Tensor:
    row_count = tf.shape(rows)[0]
    padding = round_up(row_count + -row_count % _ROW_BLOCK_SIZE, PASSAGE_LENGTH_BITS) - row_count
    return tf.ensure_shape(tf.pad(rows, [[0, padding], [0, 0]]), [None, rows.shape[-1]])


def multiply(a: tf.Tensor, b: tf.Tensor, transpose_b: bool) -> tf.Tensor:
    if a.dtype != tf.bfloat16:
        return _matmul_without_onednn(a, b, transpose_b)
    if a.shape.rank == 2:  # `map_padded_rows` has rounded the row count.
        return tf.matmul(a, b, transpose_b=transpose_b)
    if a.shape.rank == 3:  # Cast to float32: these are small, and oneDNN would compile a kernel for each shape.
        return tf.cast(_matmul_without_onednn(tf.cast(a, tf.float32), tf.cast(b, tf.float32), transpose_b), a.dtype)
    result = tf.matmul(_pad_to_block_size(a), _pad_to_block_size(b), transpose_b=transpose_b)
    size = [*[-1] * (a.shape.rank - 2), tf.shape(a)[-2], tf.shape(b)[-2 if transpose_b else -1]]
    return tf.ensure_shape(tf.slice(result, [0] * a.shape.rank, size), result.shape)


def _pad_to_block_size(x: tf.Tensor) -> tf.Tensor:
    """Pads with zeros each of the last two axes whose size varies."""
    padding = [0 if x.shape[axis] else -tf.shape(x)[axis] % _BLOCK_SIZE for axis in (-2, -1)]
    padded = tf.pad(x, [[0, 0]] * (x.shape.rank - 2) + [[0, padding[0]], [0, padding[1]]])
    padded.set_shape(x.shape)
    return padded


def _matmul_without_onednn(a: tf.Tensor, b: tf.Tensor, transpose_b: bool) -> tf.Tensor:
    """Has a custom gradient, since TensorFlow's would call `tf.matmul`."""

    @tf.custom_gradient
    def compute_matmul(a: tf.Tensor, b: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], list[tf.Tensor]]]:
        def compute_gradients(d: tf.Tensor) -> list[tf.Tensor]:
            if a.shape.rank == b.shape.rank == 2:
                return _compute_gradients(a, b, d, transpose_b)
            gradients = _trace_batched_gradients(a.dtype, transpose_b)(a, b, tf.convert_to_tensor(d))
            for gradient, x in zip(gradients, (a, b), strict=True):
                gradient.set_shape(x.shape)
            return gradients

        return _run_kernel(a, b, False, transpose_b), compute_gradients

    return _run_kernel(a, b, False, transpose_b) if is_exporting() else compute_matmul(a, b)


def _run_kernel(x: tf.Tensor, y: tf.Tensor, transpose_x: bool, transpose_y: bool) -> tf.Tensor:
    return tf.raw_ops.BatchMatMulV3(x=x, y=y, Tout=x.dtype, adj_x=transpose_x, adj_y=transpose_y)


def _compute_gradients(a: tf.Tensor, b: tf.Tensor, d: tf.Tensor, transpose_b: bool) -> list[tf.Tensor]:
    db = _run_kernel(d, a, True, False) if transpose_b else _run_kernel(a, d, True, False)
    return [_run_kernel(d, b, False, not transpose_b), db]


@functools.cache
def _trace_batched_gradients(dtype: tf.DType, transpose_b: bool) -> Callable[..., list[tf.Tensor]]:
    def compute_batched_gradients(a: tf.Tensor, b: tf.Tensor, d: tf.Tensor) -> list[tf.Tensor]:
        """Sums each gradient over the axes along which its operand was broadcast."""
        broadcast = tf.raw_ops.BroadcastGradientArgs(s0=tf.shape(a)[:-2], s1=tf.shape(b)[:-2])
        return [
            tf.reshape(tf.reduce_sum(dx, axes), tf.shape(x))
            for x, dx, axes in zip((a, b), _compute_gradients(a, b, d, transpose_b), broadcast, strict=True)
        ]

    return trace_shared_function(compute_batched_gradients, *[tf.TensorSpec(None, dtype)] * 3)
