"""The RNN loop of the XLA backend, in which every shape is known at compile time.

On a GPU a time step costs its kernel launches, so the loops compute only the state or its gradient. The gates and the
gradients of inputs and weights are computed outside the loops, for all time steps at once.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from mmn_tf.ops.cells import Cell, Tensors

_UNROLL_COUNT = 8  # Time steps in each loop iteration.


def run_static_rnn(cell: Cell, inputs: tf.Tensor, mask: tf.Tensor, weights: Tensors) -> tf.Tensor:
    """As `run_packed_rnn`, with padded `inputs`: [rows, length, directions * gates]. Padding keeps the state."""
    direction_count, unit_count, gate_count = weights[0].shape
    row_count, length = tf.shape(inputs)[0], tf.shape(inputs)[1]

    def reverse_backward_direction(x: tf.Tensor) -> tf.Tensor:
        return x if direction_count == 1 else tf.concat([x[:, :1], tf.reverse(x[:, 1:], [0])], 1)

    def to_time_major(x: tf.Tensor) -> tf.Tensor:
        """[rows, length, directions, dim] -> [steps, directions, rows, dim], in each direction's own order."""
        x = tf.pad(x, [[0, 0], [0, -length % _UNROLL_COUNT], [0, 0], [0, 0]])
        return reverse_backward_direction(tf.transpose(x, [1, 2, 0, 3]))

    mask = to_time_major(tf.stack([mask[..., None]] * direction_count, 2))

    @tf.custom_gradient
    def compute_outputs(x: tf.Tensor, *weights: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], Tensors]]:
        x, weights = tf.stop_gradient(x), tuple(map(tf.stop_gradient, weights))
        states = _run_forward(cell, x, mask, weights)
        return tf.cast(states[0], x.dtype), lambda d_outputs: _run_backward(cell, x, mask, weights, states, d_outputs)

    x = to_time_major(tf.reshape(inputs, [row_count, length, direction_count, gate_count]))
    outputs = compute_outputs(x, *(tf.cast(weight, tf.float32) for weight in weights)) * tf.cast(mask, x.dtype)
    outputs = tf.transpose(reverse_backward_direction(outputs)[:length], [2, 0, 1, 3])
    return tf.reshape(outputs, [row_count, length, direction_count * unit_count])


def _run_forward(cell: Cell, x: tf.Tensor, mask: tf.Tensor, weights: Tensors) -> Tensors:
    """Returns each part of the state after each step, in float32."""
    kernel, biases = tf.cast(weights[0], x.dtype), weights[1:]

    def run_step(state: Tensors, x: tf.Tensor, mask: tf.Tensor) -> tuple[Tensors, Tensors]:
        u = tf.cast(tf.cast(state[0], kernel.dtype) @ kernel, tf.float32)
        new_state, _ = cell.forward(tf.cast(x, tf.float32), sum(biases, u), state)
        state = [tf.where(mask, new, old) for new, old in zip(new_state, state, strict=True)]
        return state, state

    zeros = tf.zeros([kernel.shape[0], tf.shape(x)[2], kernel.shape[1]])
    return _run_loop(run_step, [zeros] * cell.state_count, [x, mask], reverse=False)


def _run_backward(
    cell: Cell, x: tf.Tensor, mask: tf.Tensor, weights: Tensors, states: Tensors, d_outputs: tf.Tensor
) -> Tensors:
    """Returns the gradients of `x` and of each weight."""
    kernel, biases = tf.cast(weights[0], x.dtype), weights[1:]
    previous = [tf.pad(part[:-1], [[1, 0], [0, 0], [0, 0], [0, 0]]) for part in states]
    h = tf.cast(previous[0], kernel.dtype)
    u = tf.cast(tf.einsum("tdru,dug->tdrg", h, kernel), tf.float32)
    saved = [previous[0], *cell.forward(tf.cast(x, tf.float32), sum(biases, u), previous)[1]]

    def run_step(d_state: Tensors, d_output: tf.Tensor, mask: tf.Tensor, *saved: tf.Tensor) -> tuple[Tensors, Tensors]:
        d_state = [d_state[0] + tf.cast(d_output, tf.float32), *d_state[1:]]
        _, du, (direct, *d_cell_state) = cell.backward(saved, d_state)
        dh = tf.cast(tf.matmul(tf.cast(du, kernel.dtype), kernel, transpose_b=True), tf.float32)
        d_previous = [dh if direct is None else dh + direct, *d_cell_state]
        return [tf.where(mask, new, old) for new, old in zip(d_previous, d_state, strict=True)], d_state

    zeros = [tf.zeros_like(part[0]) for part in states]
    d_states = _run_loop(run_step, zeros, [tf.convert_to_tensor(d_outputs), mask, *saved], reverse=True)
    dx, du, _ = cell.backward(saved, [tf.where(mask, part, 0.0) for part in d_states])
    d_kernel = tf.cast(tf.einsum("tdru,tdrg->dug", h, tf.cast(du, h.dtype)), tf.float32)
    return [tf.cast(dx, x.dtype), d_kernel, *(tf.reduce_sum(du, [0, 2])[:, None] for _ in biases)]


def _run_loop(
    run_step: Callable[..., tuple[Tensors, Tensors]], carry: Tensors, sequences: Tensors, reverse: bool
) -> Tensors:
    """Applies `carry, outputs = run_step(carry, *elements)` along axis 0, and stacks the outputs.

    Each output has the shape of a part of `carry`.
    """
    block_count = tf.shape(sequences[0])[0] // _UNROLL_COUNT

    def split_blocks(x: tf.Tensor) -> tf.TensorArray:
        blocks = tf.reshape(x, [block_count, _UNROLL_COUNT, x.shape[1], tf.shape(x)[2], x.shape[3]])
        return tf.TensorArray(x.dtype, block_count, element_shape=blocks.shape[1:]).unstack(blocks)

    sources = [split_blocks(x) for x in sequences]

    def run_block(iteration: tf.Tensor, carry: Tensors, arrays: list[tf.TensorArray]) -> Any:
        index = block_count - 1 - iteration if reverse else iteration
        blocks, outputs = [tf.unstack(source.read(index)) for source in sources], {}
        for offset in sorted(range(_UNROLL_COUNT), reverse=reverse):
            carry, outputs[offset] = run_step(carry, *(block[offset] for block in blocks))
        stacked = map(tf.stack, zip(*(outputs[offset] for offset in range(_UNROLL_COUNT)), strict=True))
        return iteration + 1, carry, [array.write(index, x) for array, x in zip(arrays, stacked, strict=True)]

    shape = [block_count * _UNROLL_COUNT, carry[0].shape[0], tf.shape(carry[0])[1], carry[0].shape[2]]
    arrays = [split_blocks(tf.zeros(shape)) for _ in carry]
    # `maximum_iterations` would add a second term to the condition, and XLA could not infer the trip count.
    *_, arrays = tf.while_loop(lambda iteration, *_: iteration < block_count, run_block, (0, carry, arrays))
    return [tf.reshape(array.stack(), shape) for array in arrays]
