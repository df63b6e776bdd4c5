import numpy as np
import tensorflow as tf

from mmn_tf.layers import PerspectiveMatching, SequenceDropout


def test_one_mask_for_each_row_and_a_new_one_each_call():
    dropout, ones = SequenceDropout(0.2), tf.ones([50, 4, 3, 200])
    first, second = dropout(ones, training=True).numpy(), dropout(ones, training=True).numpy()
    assert (first == first[:, :1, :1]).all()
    assert set(np.unique(first)) == {0, 1.25}
    assert abs((first == 0).mean() - 0.2) < 0.02
    assert (first[0] != first[1]).any()
    assert (first != second).any()
    assert (dropout(ones).numpy() == 1).all()


def test_identical_states_have_cosine_one_under_dropout():
    states = tf.random.stateless_normal([8, 1, 80], [0, 0])
    cosines = PerspectiveMatching(3, dropout=0.3)(states, states, tf.ones([8, 1], tf.bool), training=True)
    np.testing.assert_allclose(cosines, 1, atol=1e-3)


def test_replicas_sample_different_masks():
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    with strategy.scope():
        dropout = SequenceDropout(0.5)
    first, second = strategy.run(lambda: dropout(tf.ones([1, 64]), training=True)).values
    assert (first.numpy() != second.numpy()).any()
