"""Traces one graph for all replicas. `strategy.run` alone would trace a copy for each."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf

from mmn_tf.ops.random import get_replica_id, use_replica_id
from mmn_tf.ops.shared_function import trace_shared_function


class ReplicaFunction:
    """Calls `function(inputs)` in a replica context, on that replica's copies of the mirrored `variables`.

    Every call must have the same input specs. `function` must not synchronise the replicas.
    """

    def __init__(self, function: Callable[[Any], tf.Tensor], variables: Sequence[tf.Variable]) -> None:
        self._function, self._variables = function, variables
        self._traced: Any = None
        self._previous_handles: list[Any] = []

    def __call__(self, inputs: Any) -> tf.Tensor:
        handles = [variable.handle for variable in self._variables]  # Those of the current replica.
        if self._traced is None:
            specs = tf.nest.map_structure(tf.TensorSpec.from_tensor, inputs)
            self._traced = trace_shared_function(self._call_as_replica, specs, tf.TensorSpec([], tf.int32))
        else:
            replacements = dict(zip(map(id, self._previous_handles), handles, strict=True))
            captures = [replacements.get(id(capture), capture) for capture in self._traced.captured_inputs]
            self._traced.set_external_captures(captures)
        self._previous_handles = handles
        return self._traced(inputs, get_replica_id())

    def _call_as_replica(self, inputs: Any, replica_id: tf.Tensor) -> tf.Tensor:
        with use_replica_id(replica_id):
            return self._function(inputs)


@contextlib.contextmanager
def skip_outer_optimization() -> Iterator[None]:
    """For calls of an already traced graph that contains a `ReplicaFunction`.

    Grappler optimises that function for each replica, in parallel. By default it would also do so for the outer graph.
    """
    was_disabled = tf.config.optimizer.get_experimental_options()["disable_meta_optimizer"]
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    try:
        yield
    finally:
        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": was_disabled})
