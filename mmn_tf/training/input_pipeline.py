"""The tf.data pipeline for training."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from mmn_tf.ops.backend import Backend
from mmn_tf.ops.shape_policy import BatchShape, ShapePolicy, StaticBuckets, keep_shape, round_shape
from mmn_tf.preprocessing.preprocessor import Preprocessor
from mmn_tf.tasks.task import Tensors
from mmn_tf.training.batches import Batch, TrainingData
from mmn_tf.training.gradients import Shard

_BUCKET_SAMPLE_COUNT = 500  # Batches to which the XLA backend's buckets are fitted.


class InputPipeline:
    """Divides each batch of `data` among the replicas, and pads the shards for `backend`."""

    def __init__(
        self, data: TrainingData, preprocessor: Preprocessor, backend: Backend, replica_count: int = 1
    ) -> None:
        self.data, self.replica_count = data, replica_count
        self._collator = preprocessor.create_collator(data.collect_tokens())
        self.shape_policy = self._create_shape_policy(backend)

    def build_dataset(self, first_step: int = 0, local_replicas: slice = slice(None)) -> tf.data.Dataset:
        """Yields a `Shard` for each of `local_replicas`, for each step from `first_step`."""

        def generate_shards() -> Iterator[Any]:
            for batch in self.data.iterate_batches(first_step):
                yield from self._collate_shards(batch, self.shape_policy, local_replicas)

        @tf.autograph.experimental.do_not_convert
        def gather_inputs(arrays: Tensors, *labels: Any) -> Shard:
            return Shard(self._collator.gather_inputs(arrays), *labels)

        target_spec = tf.TensorSpec([None, self.data.targets.shape[1]], tf.int32)
        teacher = self.data.teacher_outputs._asdict() if self.data.teacher_outputs else {}
        teacher_specs = {name: tf.TensorSpec([None, *array.shape[1:]], array.dtype) for name, array in teacher.items()}
        specs = self._collator.specs, target_spec, tf.TensorSpec([None]), tf.TensorSpec([], tf.int32), teacher_specs
        options = tf.data.Options()
        options.autotune.enabled = False  # Closing an iterator can wait a minute for the tuner's thread to wake.
        dataset = tf.data.Dataset.from_generator(generate_shards, output_signature=specs).with_options(options)
        # The first buffer lets Python collate one shard while TensorFlow gathers the inputs of another.
        return dataset.prefetch(self.replica_count).map(gather_inputs).prefetch(2 * self.replica_count)

    def _collate_shards(self, batch: Batch, shape_policy: ShapePolicy, replicas: slice = slice(None)) -> Iterator[Any]:
        """A replica without an example gets the batch's first, with zero weight and a one-token passage."""
        for indices in np.array_split(range(len(batch.examples)), self.replica_count)[replicas]:
            examples, targets = [batch.examples[index] for index in indices.tolist()], batch.targets[indices]
            if not examples:
                examples, targets = [batch.examples[0].truncate_passage(1)], np.zeros_like(batch.targets[:1])
            arrays, shape = self._collator.collate(examples, shape_policy, batch.word_dropout, batch.seed)
            rows = np.arange(shape.row_count)
            sample_weights = (rows < len(indices)).astype(np.float32) / len(batch.examples)
            # `np.resize` repeats the rows, or gives zeros if there are none.
            teacher = batch.teacher.select_rows(np.resize(indices, len(rows)))._asdict() if batch.teacher else {}
            yield arrays, targets[rows % len(targets)], sample_weights, np.array(batch.pass_count, np.int32), teacher

    def _create_shape_policy(self, backend: Backend) -> ShapePolicy:
        if backend is not Backend.XLA:
            return round_shape if backend is Backend.CPU else keep_shape
        shapes = []

        def record_shape(shape: BatchShape) -> BatchShape:
            shapes.append(shape)
            return shape

        stride = max(self.data.total_steps // _BUCKET_SAMPLE_COUNT, 1)
        for batch in itertools.islice(self.data.iterate_batches(0, stride), -(-self.data.total_steps // stride)):
            list(self._collate_shards(batch, record_shape))
        return StaticBuckets.fit(shapes)
