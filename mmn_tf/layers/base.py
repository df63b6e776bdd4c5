"""The base class of all layers, and their argument checks."""

from collections.abc import Collection
from typing import Any

import keras

type Shape = tuple[int | None, ...]

serializable = keras.saving.register_keras_serializable(package="mmn_tf")


class Layer(keras.layers.Layer):
    """Keras derives `get_config` from the constructor's arguments."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True

    def compute_mask(self, inputs: Any, previous_mask: Any) -> Any:
        """No implicit mask, for a layer whose output does not have the time axis of its first input."""

    def check_choice(self, name: str, value: Any, choices: Collection[str]) -> None:
        if value not in choices:
            raise ValueError(f"{type(self).__name__}: {name} must be one of {', '.join(choices)}; received {value!r}")

    def check_minimum(self, minimum: int, **arguments: int) -> None:
        for name, value in arguments.items():
            if value < minimum:
                raise ValueError(f"{type(self).__name__}: {name} must be at least {minimum}; received {value!r}")

    def check_even_dim(self, name: str, shape: Shape) -> int:
        """Returns the last dimension, of which each direction of a BiGRU gets half."""
        if shape[-1] is None or shape[-1] % 2:
            raise ValueError(f"{type(self).__name__}: the last dimension of {name} must be even; received {shape}")
        return shape[-1]


class SequenceLayer(Layer):
    """A layer whose outputs have the time axis of its first input, and so that input's implicit mask."""

    def compute_mask(self, inputs: Any, previous_mask: Any) -> Any:
        return next((mask for mask in keras.tree.flatten(previous_mask) if mask is not None), None)
