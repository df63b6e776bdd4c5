"""The training objectives of every task. Each takes the result of `Task.flatten_logits` and sums over it."""

from collections.abc import Sequence

import tensorflow as tf


def compute_cross_entropy(logits: Sequence[tf.Tensor], targets: tf.Tensor) -> tf.Tensor:
    """Returns each example's negative log-likelihood, [batch]. A target of `NO_ANSWER` is the last class."""
    return tf.add_n(
        [
            tf.nn.sparse_softmax_cross_entropy_with_logits(targets[:, index] % tf.shape(part)[1], part)
            for index, part in enumerate(logits)
        ]
    )


def compute_distillation_loss(
    logits: Sequence[tf.Tensor], indices: tf.Tensor, log_probabilities: tf.Tensor, temperature: float
) -> tf.Tensor:
    """Returns each example's cross-entropy with a teacher at `temperature`, times its square, [batch].

    The factor keeps the gradient's scale independent of the temperature (Hinton, Vinyals and Dean 2015).

    Args:
        logits: The student's.
        indices: The teacher's most probable classes, [batch, distributions, k].
        log_probabilities: Those of `indices`. They are renormalised over the k classes.
        temperature: Divides the logits of both models.
    """
    student = tf.nn.log_softmax(tf.stack(logits, 1) / temperature)
    class_count = tf.shape(student)[2]
    weights = tf.nn.softmax(log_probabilities / temperature)
    teacher = tf.reduce_sum(tf.one_hot(indices % class_count, class_count) * weights[..., None], 2)
    return -temperature * temperature * tf.reduce_sum(teacher * student, [1, 2])
