import numpy as np
import pytest
import tensorflow as tf

from mmn_tf.ops.shape_policy import BatchShape, StaticBuckets, round_shape, round_up_size
from mmn_tf.ops.shapes import round_up


@pytest.mark.parametrize("bit_count", [2, 3, 4])
def test_rounding_gives_the_next_size_with_few_significant_bits(bit_count):
    allowed = [size for size in range(5000) if len(f"{size:b}".rstrip("0")) <= bit_count]
    expected = [allowed[index] for index in np.searchsorted(allowed, range(3000))]
    assert [round_up_size(size, bit_count) for size in range(3000)] == expected
    assert round_up(tf.range(3000), bit_count).numpy().tolist() == expected


@pytest.mark.parametrize("seed", range(3))
def test_few_buckets_fit_every_batch_with_little_padding(seed):
    rng = np.random.default_rng(seed)
    lengths = rng.lognormal(5.5, 0.5, 600).astype(int).tolist()
    shapes = [BatchShape(32, 8 * n, n, int(rng.integers(5, 30)), 4, int(rng.integers(1, 20))) for n in lengths]
    policy = StaticBuckets.fit(shapes[:500])
    assert 1 < len(policy.buckets) <= 6
    padded = np.array([policy(shape) for shape in shapes])
    assert (padded >= shapes).all()
    assert (np.array([round_shape(shape) for shape in shapes]) >= shapes).all()
    assert padded[:, 2].sum() < 1.4 * sum(lengths)


def test_a_batch_that_exceeds_every_bucket_is_not_truncated():
    policy = StaticBuckets([BatchShape(32, 256, 64, 8, 0, 0)])
    assert policy(BatchShape(1, 900, 20_000, 5, 0, 0)) == BatchShape(1, 1024, 24_576, 6, 0, 0)
    assert policy(BatchShape(1, 800, 19_000, 4, 0, 0)) == policy.buckets[1]
