"""One update of the weights, the same under any tf.distribute strategy.

Replicas only compute gradients. Those are added up as one vector, clipped, and applied to one vector of all the
weights, which is then copied back to the replicas. `model.fit` is not used: under a strategy it weighs a partial batch
wrongly, and clips before the replicas' gradients are added.
"""

import contextlib
import itertools
import math
from collections.abc import Generator, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from mmn_tf import hardware
from mmn_tf.models import build_model
from mmn_tf.models.embedders import BACKBONE_NAME
from mmn_tf.models.weights import set_base_weights, set_weights
from mmn_tf.ops.backend import Backend, get_backend, has_gpu, use_backend
from mmn_tf.preprocessing.preprocessor import Preprocessor
from mmn_tf.storage.files import Arrays
from mmn_tf.training.batches import TrainingData
from mmn_tf.training.gradients import Objective, Shard, flatten_tensors
from mmn_tf.training.input_pipeline import InputPipeline
from mmn_tf.training.optimizer import Optimizer
from mmn_tf.training.replica_function import ReplicaFunction, skip_outer_optimization


class StepResult(NamedTuple):
    loss: float  # The cross-entropy, without regularisation.
    gradient_norm: float  # Before clipping.
    learning_rate: float
    example_count: float


def read_results(results: Sequence[tf.Tensor]) -> list[StepResult]:
    """Waits for the steps that gave `results`."""
    return [StepResult(*result.numpy().tolist()) for result in results]


class Trainer:
    """A model with its optimizer. The XLA backend compiles each replica's forward and backward pass."""

    def __init__(
        self,
        data: TrainingData,
        preprocessor: Preprocessor,
        strategy: tf.distribute.Strategy,
        policy: str = "float32",
        backend: Backend | None = None,
    ) -> None:
        self.data, self.preprocessor, self.strategy, self.backend = (
            data,
            preprocessor,
            strategy,
            backend or get_backend(),
        )
        keras.utils.set_random_seed(data.config.seed)
        with strategy.scope():
            self.model = build_model(data.model_config, preprocessor.embedding_dim, policy)
        if data.model_config.encoder:
            set_base_weights(self.model, data.model_config.encoder)
        self.weights = sorted(self.model.trainable_weights, key=lambda weight: weight.path)
        self._objective = Objective(self.model, self.weights, data.task, data.config, preprocessor.perturbed_input)
        self.optimizer = Optimizer(
            data.config, data.total_steps, flatten_tensors(self.weights), self._find_encoder_slice()
        )
        self._compute_replica_totals: Any = self._compute_shard_totals
        if self.backend is Backend.XLA:
            self._compute_replica_totals = tf.function(self._compute_shard_totals, jit_compile=True, autograph=False)
        elif self.backend is Backend.CPU and strategy.num_replicas_in_sync > 1:
            variables = [variable.value for variable in self.model.variables]
            self._compute_replica_totals = ReplicaFunction(self._compute_shard_totals, variables)

    def _find_encoder_slice(self) -> slice | None:
        """Returns the pretrained encoder's part of the weight vector: one slice, since that is sorted by path."""
        if not self.data.model_config.encoder:
            return None
        prefix, sizes = f"{BACKBONE_NAME}/", {weight.path: math.prod(weight.shape) for weight in self.weights}
        start = sum(size for path, size in sizes.items() if path < prefix)
        return slice(start, start + sum(size for path, size in sizes.items() if path.startswith(prefix)))

    def describe_devices(self) -> str:
        devices = f"{'GPU' if has_gpu() else 'CPU'} replicas: {self.strategy.num_replicas_in_sync}"
        return f"{devices}, {self.model.compute_dtype}{', XLA' if self.backend is Backend.XLA else ''}"

    def distribute_dataset(self, first_step: int) -> tf.distribute.DistributedDataset:
        pipeline = InputPipeline(self.data, self.preprocessor, self.backend, self.strategy.num_replicas_in_sync)

        def build_local_dataset(context: tf.distribute.InputContext) -> tf.data.Dataset:
            local_count = context.num_replicas_in_sync // context.num_input_pipelines
            first_replica = context.input_pipeline_id * local_count
            return pipeline.build_dataset(first_step, slice(first_replica, first_replica + local_count))

        return self.strategy.distribute_datasets_from_function(build_local_dataset)

    def enqueue_steps(self, first_step: int) -> Generator[tf.Tensor]:
        """Starts one update each time that it is advanced, and yields its result for `read_results` without waiting."""
        dataset = self.distribute_dataset(first_step)
        run_step = tf.function(self.run_step, input_signature=[dataset.element_spec], autograph=False)
        batches = iter(dataset)
        run_step.get_concrete_function()
        is_shared = isinstance(self._compute_replica_totals, ReplicaFunction)
        first_batch = next(batches)
        hardware.configure_malloc()  # After the first batch, since tf.data overrides these settings as it starts.
        for batch in itertools.chain([first_batch], batches):
            with skip_outer_optimization() if is_shared else contextlib.nullcontext():
                result = run_step(batch)
            yield result

    def run_step(self, batch: Any) -> tf.Tensor:
        @tf.autograph.experimental.do_not_convert
        def run_replica(*shard: Any) -> tf.Tensor:
            # `strategy.reduce` would copy each GPU's gradient to the host, and add them there.
            return tf.distribute.get_replica_context().all_reduce("SUM", self._compute_replica_totals(Shard(*shard)))

        totals, *_ = self.strategy.experimental_local_results(self.strategy.run(run_replica, batch))
        norm, rate = self.optimizer.apply(totals[:-2])
        self._broadcast_weights()
        return tf.stack([totals[-2], norm, rate, totals[-1]])

    def _compute_shard_totals(self, shard: Shard) -> tf.Tensor:
        """Returns the gradient, the loss and the example count, in one vector."""
        with use_backend(self.backend):
            gradient, loss = self._objective.compute_gradient(shard)
        return flatten_tensors([gradient, loss, tf.reduce_sum(tf.sign(shard.sample_weights))])

    def _unflatten(self, vector: tf.Variable) -> list[tf.Tensor]:
        parts = tf.split(vector, [math.prod(weight.shape) for weight in self.weights])
        return [tf.reshape(part, weight.shape) for part, weight in zip(parts, self.weights, strict=True)]

    def _broadcast_weights(self) -> None:
        for weight, value in zip(self.weights, self._unflatten(self.optimizer.vector), strict=True):
            weight.assign(value)

    def set_initial_weights(self, weights: Arrays, source: object) -> None:
        set_weights(self.model, weights, source)
        for vector in (self.optimizer.vector, self.optimizer.average):
            vector.assign(flatten_tensors(self.weights))

    def get_evaluation_weights(self) -> Arrays:
        values = self._unflatten(self.optimizer.average)
        return {weight.path: np.array(value) for weight, value in zip(self.weights, values, strict=True)}

    def _get_state_variables(self) -> dict[str, Any]:
        """Returns all variables that the next update depends on, including the dropout seeds."""
        seeds = self.model.non_trainable_variables
        return self.optimizer.variables | {f"seed_{i}": seed for i, seed in enumerate(seeds)}

    def get_state(self) -> Arrays:
        return {name: np.array(variable.numpy()) for name, variable in self._get_state_variables().items()}

    def set_state(self, state: Arrays) -> None:
        for name, variable in self._get_state_variables().items():
            variable.assign(state[name])
        self._broadcast_weights()
