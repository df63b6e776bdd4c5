"""Subgraphs that many layers and replicas share, which shortens tracing and graph optimisation."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

_SINGLE_THREADED_EXECUTOR = "SINGLE_THREADED_EXECUTOR"


def trace_shared_function(function: Callable[..., Any], *specs: tf.TensorSpec) -> Callable[..., Any]:
    """Traces `function`, which must capture no tensor. Calls are not inlined, so Grappler optimises it only once."""

    def run_on_caller_device(*arguments: tf.Tensor) -> Any:
        with tf.device(None):  # Clears the device of the replica that traces it.
            return function(*arguments)

    shared = tf.function(run_on_caller_device, autograph=False, experimental_attributes={"_noinline": True})
    return shared.get_concrete_function(*specs)


def trace_single_threaded_function(function: Callable[..., Any], *specs: tf.TensorSpec) -> Callable[..., Any]:
    """Traces a shared function whose operations run one after another, in one CPU thread.

    The default executor schedules each operation and each loop variable separately, which takes longer than a small
    operation does. `function` must call no other function: that call would block a thread of the pool that runs it.
    """
    with tf.experimental.function_executor_type(_SINGLE_THREADED_EXECUTOR):  # Loops stay functional `While` operations.
        shared = trace_shared_function(function, *specs)

    def call_on_cpu(*arguments: tf.Tensor) -> Any:
        """This executor cannot run a function that is partitioned between a GPU and its host."""
        with tf.device("CPU"), tf.experimental.function_executor_type(_SINGLE_THREADED_EXECUTOR):
            return shared(*arguments)

    return call_on_cpu
