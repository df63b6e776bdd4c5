"""One step of a GRU and of an LSTM, each with its backward pass. Gates are in Keras's order, so weights are Keras's.

The forward pass takes `x = W input + b`, `u = U h` (plus the GRU's recurrent bias) and the previous state, which
starts with h. It returns the new state, and values to save for the backward pass.

The backward pass takes the previous h followed by those values, and the gradient of the new state. It returns the
gradients of `x`, of `u`, and of the previous state apart from the path through `u` (None where there is no other).
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf

type Tensors = Sequence[tf.Tensor]


class Cell(NamedTuple):
    forward: Callable[[tf.Tensor, tf.Tensor, Tensors], tuple[Tensors, Tensors]]
    backward: Callable[[Tensors, Tensors], tuple[tf.Tensor, tf.Tensor, Tensors]]
    state_count: int
    saved_count: int


def _compute_sigmoid_gradient(y: tf.Tensor, dy: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.SigmoidGrad(y=y, dy=dy)


def _compute_tanh_gradient(y: tf.Tensor, dy: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.TanhGrad(y=y, dy=dy)


def _run_gru_forward(x: tf.Tensor, u: tf.Tensor, state: Tensors) -> tuple[Tensors, Tensors]:
    (xz, xr, xn), (uz, ur, un) = tf.split(x, 3, -1), tf.split(u, 3, -1)
    update, reset = tf.sigmoid(xz + uz), tf.sigmoid(xr + ur)
    candidate = tf.tanh(xn + reset * un)
    return [candidate + update * (state[0] - candidate)], [update, reset, candidate, un]


def _run_gru_backward(saved: Tensors, gradients: Tensors) -> tuple[tf.Tensor, tf.Tensor, Tensors]:
    (h, update, reset, candidate, un), (dh,) = saved, gradients
    dh_direct = dh * update
    dn = _compute_tanh_gradient(candidate, dh - dh_direct)
    dz, dr = _compute_sigmoid_gradient(update, dh * (h - candidate)), _compute_sigmoid_gradient(reset, dn * un)
    return tf.concat([dz, dr, dn], -1), tf.concat([dz, dr, dn * reset], -1), [dh_direct]


def _run_lstm_forward(x: tf.Tensor, u: tf.Tensor, state: Tensors) -> tuple[Tensors, Tensors]:
    i, f, g, o = tf.split(x + u, 4, -1)
    i, f, g, o = tf.sigmoid(i), tf.sigmoid(f), tf.tanh(g), tf.sigmoid(o)
    cell_state = f * state[1] + i * g
    tanh_cell_state = tf.tanh(cell_state)
    return [o * tanh_cell_state, cell_state], [i, f, g, o, state[1], tanh_cell_state]


def _run_lstm_backward(saved: Tensors, gradients: Tensors) -> tuple[tf.Tensor, tf.Tensor, Tensors]:
    (_, i, f, g, o, previous_cell_state, tanh_cell_state), (dh, dc) = saved, gradients
    dc += _compute_tanh_gradient(tanh_cell_state, dh * o)
    di, df = _compute_sigmoid_gradient(i, dc * g), _compute_sigmoid_gradient(f, dc * previous_cell_state)
    gates = tf.concat(
        [di, df, _compute_tanh_gradient(g, dc * i), _compute_sigmoid_gradient(o, dh * tanh_cell_state)], -1
    )
    return gates, gates, [None, dc * f]


GRU = Cell(_run_gru_forward, _run_gru_backward, state_count=1, saved_count=4)
LSTM = Cell(_run_lstm_forward, _run_lstm_backward, state_count=2, saved_count=6)
