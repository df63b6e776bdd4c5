import numpy as np
import tensorflow as tf

from mmn_tf.ops.random import get_replica_id
from mmn_tf.training.replica_function import ReplicaFunction, skip_outer_optimization
from mmn_tf.training.strategy import create_strategy


def test_one_trace_runs_on_the_variables_and_id_of_each_replica():
    strategy, traces, offset = create_strategy(2), [], tf.range(1000.0)
    with strategy.scope():
        unused, total = tf.Variable(0.0), tf.Variable(0.0)

    def accumulate(inputs):
        traces.append(inputs)
        total.assign_add(inputs["increment"])
        return tf.stack([total + offset[100], tf.cast(get_replica_id(), tf.float32)])

    function = ReplicaFunction(accumulate, [unused, total])
    increments = strategy.experimental_distribute_values_from_function(
        lambda context: tf.constant([1.0, 10.0][context.replica_id_in_sync_group])
    )
    for step in (1, 2):  # Each step is a new outer graph.
        run_step = tf.function(lambda: strategy.run(function, [{"increment": increments}]), autograph=False)
        actual = strategy.experimental_local_results(run_step())
        np.testing.assert_array_equal(actual, [[100 + step, 0], [100 + 10 * step, 1]])
    assert [copy.numpy() for copy in strategy.experimental_local_results(total)] == [2, 20]
    assert len(traces) == 1


def test_optimizer_setting_is_restored():
    with skip_outer_optimization():
        assert tf.config.optimizer.get_experimental_options()["disable_meta_optimizer"]
    assert not tf.config.optimizer.get_experimental_options()["disable_meta_optimizer"]
