import numpy as np
import pytest

from mmn_tf.errors import UserError
from mmn_tf.storage.differences import decode_differences, encode_differences


@pytest.mark.parametrize("shape", [(7,), (5, 9), (4, 3, 6)])
def test_error_is_at_most_half_a_step_of_each_row(shape):
    rng = np.random.default_rng(0)
    base = rng.normal(size=shape).astype(np.float32)
    row_scales = np.logspace(-3, 0, shape[0]).reshape(-1, *[1] * (len(shape) - 1))
    weight = (base + rng.normal(size=shape) * row_scales).astype(np.float32)
    weight[0] = base[0]

    decoded = decode_differences(encode_differences({"w": weight}, {"w": base}), {"w": base}, "file")["w"]

    assert decoded.dtype == np.float32
    for actual, expected, initial in zip(decoded, weight, base, strict=True):
        assert np.abs(actual - expected).max() <= np.abs(expected - initial).max() / 30 + 1e-6


@pytest.mark.parametrize("base_weights", [{"other": np.zeros((2, 3))}, {"w": np.zeros((3, 2))}])
def test_differences_from_another_base_are_rejected(base_weights):
    arrays = encode_differences({"w": np.ones((2, 3))}, {"w": np.zeros((2, 3))})
    with pytest.raises(UserError, match="file: has no difference of shape"):
        decode_differences(arrays, base_weights, "file")
