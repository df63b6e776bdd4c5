"""Each backend's RNN against Keras's masked bidirectional layer, and the conditions that cuDNN sets."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from mmn_tf.layers import Recurrent
from mmn_tf.ops.backend import Backend, use_backend
from tests.helpers import randomize_weights


def run_keras_reference(layer, x, mask):
    forward, *backward = layer.directions
    states = [forward(x, mask=mask), *(other(x[:, ::-1], mask=mask[:, ::-1])[:, ::-1] for other in backward)]
    return tf.concat(states, -1) * tf.cast(mask, tf.float32)[..., None]


def compute_outputs_and_gradients(function, weights, x, mask):
    with tf.GradientTape() as tape:
        tape.watch(x)
        states = function(x, mask)
        loss = tf.reduce_sum(tf.sin(states + 1))  # Its gradient is not zero at padding.
    return [states, *map(tf.convert_to_tensor, tape.gradient(loss, [x, *weights]))]


@pytest.mark.filterwarnings("ignore:.*does not support masking")
@pytest.mark.parametrize("backend", Backend)
@pytest.mark.parametrize(("kind", "bidirectional"), [("gru", True), ("lstm", True), ("lstm", False)])
def test_outputs_and_gradients_equal_keras_with_padding_at_any_position(kind, bidirectional, backend):
    layer = Recurrent(kind, 3, bidirectional=bidirectional)
    layer.build((None, None, 4))
    randomize_weights(layer)
    weights, signature = layer.trainable_weights, [tf.TensorSpec([None, None, 4]), tf.TensorSpec([None, None], tf.bool)]

    @tf.function(input_signature=signature, jit_compile=backend is Backend.XLA, autograph=False)
    def run_layer(x, mask):
        with use_backend(backend):
            return compute_outputs_and_gradients(lambda x, mask: layer(x, mask=mask, training=True), weights, x, mask)

    rng = np.random.default_rng(0)
    shapes = [(21, 12), (1, 1), (3, 8), (9, 5), (37, 6)]  # Sizes that the loops round up, and sizes that they do not.
    for row_count, length in shapes[: 2 if backend is Backend.XLA else None]:
        x = tf.constant(rng.normal(size=(row_count, length, 4)), tf.float32)
        densities = np.resize([1, 0, 0.3, 0.7], (row_count, 1))
        mask = tf.constant(rng.random((row_count, length)) < densities)
        expected = compute_outputs_and_gradients(lambda *inputs: run_keras_reference(layer, *inputs), weights, x, mask)
        for actual_part, expected_part in zip(run_layer(x, mask), expected, strict=True):
            np.testing.assert_allclose(actual_part, expected_part, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("kind", ["gru", "lstm"])
def test_cudnn_backend_meets_cudnn_conditions_under_bfloat16(kind, monkeypatch):
    calls, original_call = [], keras.layers.RNN.call

    def record_call(self, sequences, initial_state=None, mask=None, training=False):
        calls.append((self, {sequences.dtype, self.cell.kernel.value.dtype}, mask))
        return original_call(self, sequences, initial_state, mask, training)

    monkeypatch.setattr(keras.layers.RNN, "call", record_call)
    layer = Recurrent(kind, 3, dropout=0.2, dtype="mixed_bfloat16")
    with use_backend(Backend.CUDNN):
        assert layer(tf.ones([3, 4, 2]), mask=tf.sequence_mask([2, 0, 4]), training=True).dtype == tf.bfloat16
    assert len(calls) == 2
    for rnn, dtypes, mask in calls:
        assert dtypes == {tf.float32}
        assert mask is None
        assert (rnn.activation.__name__, rnn.recurrent_activation.__name__) == ("tanh", "sigmoid")
        assert rnn.use_bias
        assert rnn.use_cudnn == "auto"
        assert not (rnn.recurrent_dropout or rnn.dropout or rnn.unroll or rnn.go_backwards)
        assert kind == "lstm" or rnn.reset_after
