"""The loss of one shard and its gradient, with the optional second pass that regularises it."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from mmn_tf.config import TrainingConfig
from mmn_tf.tasks.loss import compute_cross_entropy, compute_distillation_loss
from mmn_tf.tasks.task import Task, Tensors
from mmn_tf.training.teacher_outputs import UNUSED


class Shard(NamedTuple):
    """One replica's part of a batch."""

    inputs: Tensors
    targets: tf.Tensor
    sample_weights: tf.Tensor  # One over the whole batch's size, or zero in a padding row.
    pass_count: tf.Tensor
    teacher: Tensors  # The fields of `TeacherOutputs`, or empty in a run without a teacher.


def flatten_tensors(tensors: Sequence[Any]) -> tf.Tensor:
    return tf.concat([tf.reshape(tf.convert_to_tensor(tensor), [-1]) for tensor in tensors], 0)


class Objective(NamedTuple):
    """The loss of `model` as a function of `weights`. Adversarial training perturbs the input `perturbed_input`."""

    model: keras.Model
    weights: Sequence[keras.Variable]
    task: Task
    config: TrainingConfig
    perturbed_input: str

    def compute_gradient(self, shard: Shard) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the gradient of `weights` as one vector, and the weighted sum of the labels' cross-entropies."""
        if self.config.adversarial_norm or self.config.consistency_weight:
            return self._compute_two_pass_gradient(shard)
        with tf.GradientTape() as tape:
            _, loss, label_loss = self._compute_logits_and_losses(shard.inputs, shard)
        return flatten_tensors(tape.gradient(loss, self.weights)), label_loss

    def _compute_logits_and_losses(self, inputs: Tensors, shard: Shard) -> tuple[list[tf.Tensor], tf.Tensor, tf.Tensor]:
        """Returns the logits, the loss to minimise, and the loss on the labels alone."""
        logits = self.task.flatten_logits(self.model(inputs, training=True))
        label_losses = compute_cross_entropy(logits, shard.targets)
        label_loss = tf.reduce_sum(label_losses * shard.sample_weights)
        if not shard.teacher:
            return logits, label_loss, label_loss
        teacher_losses = compute_distillation_loss(logits, **shard.teacher, temperature=self.config.teacher_temperature)
        has_teacher_output = tf.reduce_min(tf.reduce_max(shard.teacher["log_probabilities"], 2), 1) > UNUSED
        teacher_weights = self.config.teacher_weight * tf.cast(has_teacher_output, tf.float32)
        losses = (label_losses + teacher_weights * teacher_losses) / (1 + teacher_weights)
        return logits, tf.reduce_sum(losses * shard.sample_weights), label_loss

    def _compute_two_pass_gradient(self, shard: Shard) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the mean gradient of two passes with different dropout masks, and the loss of the first.

        The second reads an input that is perturbed along the first's gradient (Miyato, Dai and Goodfellow 2017), and
        adds its cross-entropy with the first's probabilities. The passes are a loop, so the model is traced once.
        """
        inputs, targets, sample_weights, pass_count, _ = shard
        perturbation_norm = self.config.adversarial_norm * tf.sqrt(tf.reduce_sum(tf.sign(sample_weights)))

        def run_pass(index: tf.Tensor, x: tf.Tensor, reference: tf.Tensor, total: tf.Tensor, first_loss: Any) -> Any:
            with tf.GradientTape() as tape:
                tape.watch(x)
                logits, loss, label_loss = self._compute_logits_and_losses(inputs | {self.perturbed_input: x}, shard)
                log_probabilities = tf.nn.log_softmax(tf.stack(logits))
                inconsistency = -tf.reduce_sum(reference * log_probabilities * sample_weights[:, None])
                regularized_loss = loss + self.config.consistency_weight * inconsistency
            direction, *gradients = map(tf.convert_to_tensor, tape.gradient(regularized_loss, [x, *self.weights]))
            return (
                index + 1,
                x + perturbation_norm * tf.math.l2_normalize(direction, epsilon=1e-30),
                tf.reshape(tf.exp(log_probabilities), tf.shape(reference)),
                total + tf.reshape(flatten_tensors(gradients), total.shape) / tf.cast(pass_count, tf.float32),
                tf.where(index == 0, label_loss, first_loss),
            )

        # A reference of zeros adds no loss to the first pass.
        reference = tf.stack([tf.zeros_like(inputs[self.task.class_input], tf.float32)] * targets.shape[1])
        reference = tf.pad(reference, [[0, 0], [0, 0], [0, int(self.task.can_abstain)]])
        total = tf.zeros([sum(math.prod(weight.shape) for weight in self.weights)])
        state = (0, inputs[self.perturbed_input], reference, total, 0.0)
        *_, gradient, loss = tf.while_loop(lambda index, *_: index < pass_count, run_pass, state, parallel_iterations=1)
        return gradient, loss
