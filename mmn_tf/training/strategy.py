"""Selects the devices that train, and their precision."""

import contextlib
import logging
import os

import tensorflow as tf

from mmn_tf import hardware
from mmn_tf.errors import UserError
from mmn_tf.ops.backend import configure_gpus, has_gpu

_log = logging.getLogger(__name__)

_CPU_HINT = "or set CUDA_VISIBLE_DEVICES= (empty) to train on the CPU"


def create_strategy(cpu_replicas: int = 0) -> tf.distribute.Strategy:
    """Uses all machines in TF_CONFIG, else all visible GPUs, else `cpu_replicas` CPU replicas (0: automatic)."""
    _check_gpus_are_visible()
    configure_gpus()
    if os.environ.get("TF_CONFIG"):
        # TensorFlow's server always binds 0.0.0.0, whichever host TF_CONFIG names.
        _log.warning(
            "This worker's port in TF_CONFIG is open on all network interfaces, without authentication. "
            "Anyone who can reach it can run code here; use a private network or a firewall."
        )
        implementation = tf.distribute.experimental.CommunicationImplementation["NCCL" if has_gpu() else "AUTO"]
        options = tf.distribute.experimental.CommunicationOptions(implementation=implementation)
        strategy = tf.distribute.MultiWorkerMirroredStrategy(communication_options=options)
    elif has_gpu():
        strategy = tf.distribute.MirroredStrategy(cross_device_ops=_create_gpu_all_reduce())
    else:
        return _create_cpu_strategy(cpu_replicas or hardware.get_cpu_replica_count())
    if has_gpu():
        _check_gpu_kernels(strategy.extended.worker_devices)
    return strategy


def _create_gpu_all_reduce() -> tf.distribute.CrossDeviceOps:
    if len(tf.config.get_visible_devices("GPU")) > 1:
        return tf.distribute.NcclAllReduce()
    return tf.distribute.ReductionToOneDevice()


def _create_cpu_strategy(replica_count: int) -> tf.distribute.Strategy:
    with contextlib.suppress(RuntimeError):  # TensorFlow has already run: keep the devices that it has.
        cpu = tf.config.list_physical_devices("CPU")[0]
        tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * replica_count)
    devices = [device.name for device in tf.config.list_logical_devices("CPU")[:replica_count]]
    if len(devices) == 1:
        return tf.distribute.get_strategy()
    return tf.distribute.MirroredStrategy(devices, tf.distribute.ReductionToOneDevice())


def _check_gpus_are_visible() -> None:
    """TensorFlow would fall back to the CPU, with only a log message."""
    cpu_selected = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if not cpu_selected and not tf.config.list_physical_devices("GPU") and hardware.has_nvidia_driver():
        raise UserError(
            "an NVIDIA driver is installed, but TensorFlow finds no usable GPU: its CUDA libraries are missing, the "
            "driver is older than 525, or CUDA_VISIBLE_DEVICES names no GPU (TF_CPP_MIN_LOG_LEVEL=0 prints the cause); "
            f"run `pip install '.[gpu]'` or `make install`, {_CPU_HINT}"
        )


def _check_gpu_kernels(devices: tuple[str, ...]) -> None:
    """TensorFlow lists a GPU even if it has no kernels for that card."""
    for device in devices:
        try:
            with tf.device(device):
                identity = tf.cast(tf.eye(2, dtype=tf.int64), tf.float32)
                tf.tanh(identity @ identity).numpy()
        except tf.errors.OpError as error:
            raise UserError(
                f"{device} cannot run TensorFlow's kernels ({error.message.splitlines()[0]}); "
                f"select a supported GPU with CUDA_VISIBLE_DEVICES, {_CPU_HINT}"
            ) from error


def select_dtype_policy(precision: str) -> str:
    """Returns the Keras dtype policy for `--precision`. On a GPU "auto" is float32, which every card supports."""
    has_bfloat16 = hardware.has_native_bfloat16() and not has_gpu()
    return "mixed_bfloat16" if precision == "bfloat16" or (precision == "auto" and has_bfloat16) else "float32"


def sum_over_workers(strategy: tf.distribute.Strategy, value: float) -> float:
    """Adds one number from each process, and waits for them all."""
    if not isinstance(strategy, tf.distribute.MultiWorkerMirroredStrategy):
        return value
    replica_value = value / len(strategy.extended.worker_devices)
    return float(strategy.reduce("SUM", strategy.run(lambda: tf.constant(replica_value, tf.float64)), axis=None))
