"""The functional Keras models, their embedders, and the assignment of their weights."""

from collections.abc import Callable
from typing import Any

import keras

from mmn_tf.config import ModelConfig
from mmn_tf.models.bilstm import build_bilstm
from mmn_tf.models.mmn import build_mmn
from mmn_tf.models.mpcm import build_mpcm

# By `ModelConfig.name`. A builder takes the config and the dimension of the word vectors.
BUILDERS: dict[str, Callable[[Any, int], keras.Model]] = {"mmn": build_mmn, "mpcm": build_mpcm, "bilstm": build_bilstm}


def build_model(config: ModelConfig, vector_width: int, policy: str = "float32") -> keras.Model:
    """Builds the model that `config` describes, under a Keras dtype policy. The weights are float32 under any."""
    previous_policy = keras.config.dtype_policy()
    keras.config.set_dtype_policy(policy)
    try:
        return BUILDERS[config.name](config, vector_width)
    finally:
        keras.config.set_dtype_policy(previous_policy)
