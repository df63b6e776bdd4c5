"""Random numbers that are the same on every backend."""

import contextvars
import functools
from collections.abc import Callable, Sequence

import tensorflow as tf

from mmn_tf.ops.backend import Backend, get_backend
from mmn_tf.ops.shared_function import trace_shared_function

_MANTISSA_RANGE = 2**23
_REPLICA_ID: contextvars.ContextVar[tf.Tensor | None] = contextvars.ContextVar("replica_id", default=None)
use_replica_id = _REPLICA_ID.set  # A context manager, for a graph that all replicas share.


def get_replica_id() -> tf.Tensor:
    replica_id = _REPLICA_ID.get()
    return tf.distribute.get_replica_context().replica_id_in_sync_group if replica_id is None else replica_id


def sample_uniform(shape: Sequence[int | tf.Tensor], seed: tf.Tensor) -> tf.Tensor:
    """Returns floats in [0, 1). A larger first dimension only appends rows, so padding changes no result."""
    if get_backend() is not Backend.XLA:
        return tf.random.stateless_uniform(shape, seed, alg="philox")
    # TensorFlow's kernel takes the low 23 bits of each random word, and XLA's would take the high 23.
    bits = tf.random.stateless_uniform(shape, seed, None, None, tf.uint32, alg="philox")
    return tf.cast(tf.bitwise.bitwise_and(bits, _MANTISSA_RANGE - 1), tf.float32) / _MANTISSA_RANGE


def sample_dropout_mask(reference: tf.Tensor, rate: float, seed: tf.Tensor, replica_id: tf.Tensor) -> tf.Tensor:
    """Returns a mask for `reference`, [batch, 1, ..., dim], scaled to preserve the mean and distinct per replica."""
    settings = (*[1] * (reference.shape.rank - 2), reference.shape[-1]), rate, reference.dtype
    if get_backend() is Backend.CPU:
        return _trace_mask_sampler(settings, seed.dtype)(tf.shape(reference), seed, tf.cast(replica_id, tf.int32))
    return _sample_mask(*settings, tf.shape(reference), seed, replica_id)


@functools.cache
def _trace_mask_sampler(
    settings: tuple[tuple[int, ...], float, tf.DType], seed_dtype: tf.DType
) -> Callable[..., tf.Tensor]:
    specs = tf.TensorSpec([None], tf.int32), tf.TensorSpec([2], seed_dtype), tf.TensorSpec([], tf.int32)
    return trace_shared_function(functools.partial(_sample_mask, *settings), *specs)


def _sample_mask(
    row_shape: Sequence[int], rate: float, dtype: tf.DType, shape: tf.Tensor, seed: tf.Tensor, replica_id: tf.Tensor
) -> tf.Tensor:
    """The mask has `shape[0]` rows."""
    seed = tf.cast(seed, tf.int64) + tf.cast(replica_id, tf.int64) * 2**32
    return tf.cast(tf.where(sample_uniform([shape[0], *row_shape], seed) >= rate, 1 / (1 - rate), 0.0), dtype)
