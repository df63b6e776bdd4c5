"""The single-threaded executor's conditions: one device, and no blocked thread."""

import os
import subprocess
import sys

import tensorflow as tf

from mmn_tf.ops.shared_function import trace_single_threaded_function

CONCURRENT_CALLS = """
from concurrent.futures import ThreadPoolExecutor
import tensorflow as tf
from mmn_tf.layers import Recurrent

layer, x = Recurrent("gru", 3), tf.ones([2, 30, 4])
layer.build(x.shape)

@tf.function(autograph=False)
def compute_gradient(training):
    with tf.GradientTape() as tape:
        tape.watch(x)
        states = layer(x, training=training)
    return tape.gradient(states, x)

gradients = list(ThreadPoolExecutor(4).map(compute_gradient, [True, False] * 10))
tf.debugging.assert_near(gradients, gradients[0], atol=1e-5)
"""


def test_concurrent_rnn_calls_finish_with_one_inter_op_thread():
    environment = os.environ | {"TF_NUM_INTEROP_THREADS": "1"}
    process = subprocess.run(
        [sys.executable, "-c", CONCURRENT_CALLS], env=environment, capture_output=True, timeout=300
    )
    assert process.returncode == 0, process.stderr


def test_call_stays_on_the_cpu_in_a_gpu_scope_and_leaves_later_calls_on_the_default_executor():
    negate, square = trace_single_threaded_function(tf.negative, tf.TensorSpec([])), tf.function(tf.square)

    @tf.function(input_signature=[tf.TensorSpec([])], autograph=False)
    def call_both(x):
        with tf.device("GPU:0"):
            return square(negate(x))

    calls = [op for op in call_both.get_concrete_function().graph.get_operations() if op.type == "PartitionedCall"]
    assert [(call.device, call.get_attr("executor_type")) for call in calls] == [
        ("/device:CPU:0", b"SINGLE_THREADED_EXECUTOR"),
        ("/device:GPU:0", b""),
    ]
