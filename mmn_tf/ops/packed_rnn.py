"""The RNN loop of the CPU backend: both directions at once, no work on padding, and a custom gradient.

State and gates are computed in float32. The matmuls, and what is saved for the gradient, have the inputs' type.
Each loop is traced once, and shared by all layers and replicas with the same cell and sizes.
"""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from mmn_tf.ops import onednn_matmul
from mmn_tf.ops.cells import Cell, Tensors
from mmn_tf.ops.packed_sequence import PackedSequenceIndex
from mmn_tf.ops.shared_function import trace_single_threaded_function

type _Shapes = tuple[tuple[int, ...], ...]
type _Factors = list[tuple[tf.TensorArray, tf.TensorArray]]  # For each direction, every step's h and gradient of `U h`.

_MASK_SPEC = tf.TensorSpec([None, None], tf.bool)


def run_packed_rnn(cell: Cell, inputs: tf.Tensor, mask: tf.Tensor, weights: Tensors, training: bool) -> tf.Tensor:
    """Runs a cell along each row.

    Args:
        cell: The forward and backward pass of one step.
        inputs: `W input + b` of each direction, side by side, for the unmasked tokens: [tokens, directions * gates].
        mask: False at padding: [rows, length].
        weights: The recurrent kernels [directions, units, gates] and, for a GRU, biases [directions, 1, gates].
        training: Whether to record the steps for the fast gradient.

    Returns:
        The states, [rows, length, directions * units], with zeros at padding.
    """
    directions, units, gates = weights[0].shape
    row_count, length = tf.shape(mask)[0], tf.shape(mask)[1]
    inputs, weights = tf.reshape(inputs, [-1, gates]), [tf.cast(weight, tf.float32) for weight in weights]
    signature = cell, inputs.dtype, tuple(tuple(weight.shape) for weight in weights)

    @tf.custom_gradient
    def compute_outputs(inputs: tf.Tensor, *weights: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], Tensors]]:
        weights = tuple(map(tf.stop_gradient, weights))
        outputs, tape = _trace_forward(*signature, True)(mask, tf.stop_gradient(inputs), *weights)
        run_backward = _trace_backward(*signature)
        return outputs, lambda d_outputs: run_backward(mask, tape, tf.convert_to_tensor(d_outputs), *weights)

    if training:
        outputs = compute_outputs(inputs, *weights)
    else:
        [outputs] = _trace_forward(*signature, False)(mask, inputs, *weights)
    return tf.reshape(outputs, [row_count, length, directions * units])


@functools.cache
def _trace_forward(cell: Cell, dtype: tf.DType, weight_shapes: _Shapes, record: bool) -> Callable[..., Tensors]:
    def run_forward(mask: tf.Tensor, inputs: tf.Tensor, *weights: tf.Tensor) -> Tensors:
        outputs, tape = _run_forward(cell, PackedSequenceIndex(mask, weight_shapes[0][0]), inputs, weights, record)
        return [outputs, *(array.flow for array in tape)]

    input_spec = tf.TensorSpec([None, weight_shapes[0][2]], dtype)
    return trace_single_threaded_function(run_forward, _MASK_SPEC, input_spec, *map(tf.TensorSpec, weight_shapes))


@functools.cache
def _trace_backward(cell: Cell, dtype: tf.DType, weight_shapes: _Shapes) -> Callable[..., Tensors]:
    def run_backward(mask: tf.Tensor, tape: tf.Tensor, d_outputs: tf.Tensor, *weights: tf.Tensor) -> Tensors:
        return _run_backward(cell, PackedSequenceIndex(mask, weight_shapes[0][0]), tape, weights, d_outputs)

    specs = [tf.TensorSpec([], tf.variant), tf.TensorSpec([None, weight_shapes[0][1]], dtype)]
    return trace_single_threaded_function(run_backward, _MASK_SPEC, *specs, *map(tf.TensorSpec, weight_shapes))


def _run_forward(
    cell: Cell, index: PackedSequenceIndex, inputs: tf.Tensor, weights: Tensors, record: bool
) -> tuple[tf.Tensor, list[tf.TensorArray]]:
    """Returns the outputs and, if `record`, what `_run_backward` needs of each step.

    That is stacked into one tensor a step: many small ones that live so long would slow `malloc`.
    """
    kernel, biases = tf.cast(weights[0], inputs.dtype), weights[1:]
    directions, units, _ = kernel.shape

    def run_step(step: tf.Tensor, state: Tensors, outputs: tf.TensorArray, tape: list[tf.TensorArray]) -> Any:
        x = index.read(inputs, index.unpadded, step)
        previous = [_slice_rows(part, x) for part in state]
        h = tf.cast(previous[0], kernel.dtype)
        state, saved = cell.forward(x, sum(biases, _multiply_directions(h, kernel)), previous)
        tape = [array.write(step, tf.cast(tf.stack([previous[0], *saved]), array.dtype)) for array in tape]
        return state, index.write(outputs, step, state[0]), tape

    zeros = tf.zeros([directions, index.row_count, units])
    tape = [index.create_array(inputs.dtype, [1 + cell.saved_count, directions, None, units])] if record else []
    _, outputs, tape = _run_loop(
        index.step_count, run_step, ([zeros] * cell.state_count, index.create_results(units, inputs.dtype), tape)
    )
    return index.collect(outputs, index.padded), tape


def _slice_rows(state: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    """`state[:, :rows]`, where `x` is [directions, rows, gates], in fewer operations."""
    sliced = tf.slice(state, [0, 0, 0], tf.minimum(tf.shape(x), [state.shape[0], tf.int32.max, state.shape[2]]))
    sliced.set_shape([state.shape[0], None, state.shape[2]])
    return sliced


def _run_backward(
    cell: Cell, index: PackedSequenceIndex, tape: tf.Tensor, weights: Tensors, d_outputs: tf.Tensor
) -> Tensors:
    """Returns the gradients of the inputs and of each weight. `tape` is the `flow` of `_run_forward`'s array."""
    (directions, units, gates), dtype = weights[0].shape, d_outputs.dtype
    transposed = tf.cast(tf.linalg.matrix_transpose(weights[0]), dtype)
    d_outputs = tf.pad(d_outputs, [[0, directions], [0, 0]])  # Idle rows read these zeros.

    def run_step(iteration: tf.Tensor, d_state: Tensors, d_inputs: tf.TensorArray, factors: _Factors) -> Any:
        step = index.step_count - 1 - iteration
        d_output = index.read(d_outputs, index.padded, step)
        ending_count = tf.shape(d_output)[1] - tf.shape(d_state[0])[1]  # The rows that end at this step.
        dh, *d_cell_state = (tf.pad(part, [[0, 0], [0, ending_count], [0, 0]]) for part in d_state)
        record = tf.raw_ops.TensorListGetItem(input_handle=tape, index=step, element_shape=-1, element_dtype=dtype)
        record.set_shape([1 + cell.saved_count, directions, None, units])
        h, *saved = tf.unstack(tf.cast(record, tf.float32))
        dx, du, (direct, *d_cell_state) = cell.backward([h, *saved], [dh + d_output, *d_cell_state])
        h, du = tf.cast(h, dtype), tf.cast(du, dtype)
        factors = [
            (h_array.write(step, h_part), du_array.write(step, du_part))
            for (h_array, du_array), h_part, du_part in zip(factors, tf.unstack(h), tf.unstack(du), strict=True)
        ]
        dh = _multiply_directions(du, transposed)
        return [dh if direct is None else dh + direct, *d_cell_state], index.write(d_inputs, step, dx), factors

    d_state = [tf.zeros([directions, 0, units])] * cell.state_count
    factors = [(index.create_array(dtype, [None, units]), index.create_array(dtype, [None, gates]))] * directions
    _, d_inputs, factors = _run_loop(index.step_count, run_step, (d_state, index.create_results(gates, dtype), factors))
    return [index.collect(d_inputs, index.unpadded), *_compute_weight_gradients(factors)[: len(weights)]]


def _compute_weight_gradients(factors: _Factors) -> Tensors:
    """Returns the gradients of the recurrent kernels and biases, from one matmul over all steps of each direction."""
    pairs = [(h_array.concat(), du_array.concat()) for h_array, du_array in factors]
    d_kernel = tf.stack([onednn_matmul.sum_outer_products(h, du) for h, du in pairs])
    d_bias = tf.stack([tf.reduce_sum(du, 0, keepdims=True) for _, du in pairs])
    return [tf.cast(d_kernel, tf.float32), tf.cast(d_bias, tf.float32)]


def _multiply_directions(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """A matmul for each direction, with a float32 result.

    In float32, one batched matmul would copy its operands, which takes longer than a small product does.
    """
    if a.dtype == tf.bfloat16:
        return tf.cast(a @ b, tf.float32)
    return tf.stack([tf.matmul(*pair) for pair in zip(tf.unstack(a), tf.unstack(b), strict=True)])


def _run_loop(count: tf.Tensor, body: Callable[..., Any], values: Any) -> Any:
    """Applies `body(i, *values)` for i in range(count). The number of rows may change from step to step."""

    def get_invariant(value: Any) -> tf.TensorShape:
        return tf.TensorShape(None if isinstance(value, tf.TensorArray) else [value.shape[0], None, value.shape[2]])

    return tf.while_loop(
        lambda i, _: i < count,
        lambda i, values: (i + 1, body(i, *values)),
        (tf.constant(0), values),
        shape_invariants=(tf.TensorShape([]), tf.nest.map_structure(get_invariant, values)),
        parallel_iterations=1,
    )[1]
