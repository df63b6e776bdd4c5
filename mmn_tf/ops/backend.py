"""Selects the kernels that layers trace."""

import contextlib
import contextvars
import enum
from collections.abc import Iterator

import tensorflow as tf


class Backend(enum.Enum):
    """All backends compute the same function from the same weights."""

    CPU = "CPU"  # The packed RNN loop, and matmuls arranged for oneDNN.
    CUDNN = "cuDNN"  # Keras's RNN layers, which call cuDNN on a GPU.
    XLA = "XLA"  # An RNN loop with static shapes.


_BACKEND: contextvars.ContextVar[Backend | None] = contextvars.ContextVar("backend", default=None)
_EXPORTING = contextvars.ContextVar("exporting", default=False)
is_exporting = _EXPORTING.get


def has_gpu() -> bool:
    return bool(tf.config.get_visible_devices("GPU"))


def get_backend() -> Backend:
    """The backend of `use_backend`; otherwise XLA inside a `jit_compile` function, cuDNN with a GPU, else the CPU."""
    if backend := _BACKEND.get():
        return backend
    if tf.__internal__.get_enclosing_xla_context() is not None:
        return Backend.XLA
    return Backend.CUDNN if has_gpu() else Backend.CPU


@contextlib.contextmanager
def use_backend(backend: Backend) -> Iterator[None]:
    """Applies to this thread. Under tf.distribute, enter it inside the replica function."""
    with _BACKEND.set(backend):
        yield


@contextlib.contextmanager
def use_export_kernels() -> Iterator[None]:
    """Traces a graph for any machine: no cuDNN operation, which fails without a GPU, and no custom gradient."""
    with use_backend(Backend.CPU), _EXPORTING.set(True):
        yield


def configure_gpus() -> None:
    """Allocates GPU memory on demand, and disables TensorFloat-32, which rounds float32 operands to 10 bits."""
    for gpu in tf.config.get_visible_devices("GPU"):
        tf.config.experimental.enable_tensor_float_32_execution(False)
        # The caller's program has already initialised this GPU, or divided it into logical devices.
        with contextlib.suppress(RuntimeError, ValueError):
            tf.config.experimental.set_memory_growth(gpu, True)
