"""Runs a GRU or an LSTM with the kernel of the selected backend."""

from collections.abc import Sequence

import keras
import tensorflow as tf

from mmn_tf.ops import cells
from mmn_tf.ops.backend import Backend, get_backend
from mmn_tf.ops.masking import compute_row_offsets
from mmn_tf.ops.matmul import apply_affine
from mmn_tf.ops.packed_rnn import run_packed_rnn
from mmn_tf.ops.static_rnn import run_static_rnn


def run_rnn(directions: Sequence[keras.layers.RNN], x: tf.Tensor, mask: tf.Tensor, training: bool) -> tf.Tensor:
    """[rows, length, dim] -> [rows, length, directions * units], with zeros at padding.

    Args:
        directions: The float32 Keras layers that own the weights: the forward one, then any backward one.
        x: The inputs.
        mask: False at padding, which the recurrence skips: [rows, length].
        training: Whether a gradient will be taken.
    """
    backend = get_backend()
    if backend is Backend.CUDNN:
        states = [_run_keras_rnn(layer, x, mask, reverse=index == 1) for index, layer in enumerate(directions)]
        return tf.concat(states, -1)

    keras_cells = [direction.cell for direction in directions]
    kernel = tf.concat([cell.kernel.value for cell in keras_cells], -1)
    weights = [tf.stack([cell.recurrent_kernel.value for cell in keras_cells])]
    cell, bias = cells.LSTM, tf.stack([cell.bias.value for cell in keras_cells])
    if isinstance(directions[0], keras.layers.GRU):  # It has an input bias and a recurrent bias.
        cell, bias, weights = cells.GRU, bias[:, 0], [*weights, bias[:, 1:]]
    bias = tf.reshape(bias, [-1])
    if backend is Backend.XLA:
        return run_static_rnn(cell, apply_affine(x, kernel, bias), mask, weights)
    return run_packed_rnn(cell, apply_affine(tf.gather_nd(x, tf.where(mask)), kernel, bias), mask, weights, training)


def _run_keras_rnn(layer: keras.layers.RNN, x: tf.Tensor, mask: tf.Tensor, reverse: bool) -> tf.Tensor:
    """Moves each row's tokens to its start, in the direction's order, so that `layer` needs no mask.

    Keras would copy a mask to the host twice, to validate it and to give cuDNN the lengths. Indices are int64, since
    TensorFlow computes int32 on the host. The RNN runs in float32: cuDNN aborts the process on bfloat16.
    """
    ranks = tf.cumsum(tf.cast(mask, tf.int64), 1, exclusive=True, reverse=reverse)
    indices = compute_row_offsets(mask)[:, None] + ranks
    weights = tf.cast(mask, tf.float32)[..., None]
    rows = tf.math.unsorted_segment_sum(tf.cast(x, tf.float32) * weights, indices, tf.size(mask))
    states = layer(tf.reshape(rows, [tf.shape(x)[0], tf.shape(x)[1], x.shape[-1]]))
    return tf.cast(tf.gather(tf.reshape(states, [-1, layer.units]), indices) * weights, x.dtype)
