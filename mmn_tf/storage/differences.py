"""Stores fine-tuned weights as quantised differences from the weights that they started from.

Each weight NAME has two arrays: NAME, int8 multiples of a step, and NAME:step, with one float32 step for each index of
the weight's first axis.
"""

import numpy as np

from mmn_tf.errors import UserError
from mmn_tf.storage.files import Arrays

_STEP_SUFFIX = ":step"
_MAX_LEVEL = 15  # 31 levels, which compress to about 4 bits a value.


def encode_differences(weights: Arrays, base_weights: Arrays) -> Arrays:
    """Encodes the entries of `weights` that are in `base_weights`. A vector loses only float32 rounding."""
    arrays = {}
    for name, base in base_weights.items():
        difference = weights[name] - base
        step = np.abs(difference).max(tuple(range(1, base.ndim)), keepdims=True) / np.float32(_MAX_LEVEL)
        arrays[name] = np.rint(difference / np.where(step > 0, step, 1)).astype(np.int8)
        arrays[name + _STEP_SUFFIX] = step
    return arrays


def decode_differences(arrays: Arrays, base_weights: Arrays, source: object) -> Arrays:
    """Returns the fine-tuned values of `base_weights`. `source` names `arrays` in the error message."""
    weights = {}
    for name, base in base_weights.items():
        levels, step = arrays.get(name), arrays.get(name + _STEP_SUFFIX)
        if levels is None or step is None or (levels.shape, step.size) != (base.shape, len(base)):
            raise UserError(f"{source}: has no difference of shape {base.shape} for weight {name!r}")
        weights[name] = base + levels * step
    return weights
