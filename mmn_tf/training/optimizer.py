"""Adam or SGD on one vector of all the weights, with the learning-rate schedule and the moving average.

Adam is TensorFlow's fused kernel with Keras's defaults. Keras's own takes a dozen passes over the weights, during which
every replica waits.
"""

import math

import tensorflow as tf

from mmn_tf.config import TrainingConfig

_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-7


class Optimizer:
    """`weights[encoder_slice]` has the peak rate `config.encoder_learning_rate`, under the same schedule."""

    def __init__(
        self, config: TrainingConfig, total_steps: int, weights: tf.Tensor, encoder_slice: slice | None = None
    ) -> None:
        self.config, self.total_steps, self.encoder_slice = config, total_steps, encoder_slice
        self.vector, self.iteration = tf.Variable(weights), tf.Variable(0, dtype=tf.int64)
        self.average = tf.Variable(weights) if config.weight_average else self.vector
        self.variables = {"vector": self.vector, "average": self.average, "iteration": self.iteration}
        if config.optimizer == "adam":
            self.momentum, self.velocity = tf.Variable(tf.zeros_like(weights)), tf.Variable(tf.zeros_like(weights))
            self.variables |= {"vector_momentum": self.momentum, "vector_velocity": self.velocity}

    def apply(self, gradient: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Adds L2, clips, and takes a step. Returns the norm before clipping, and the learning rate."""
        if self.config.l2:
            gradient += 2 * self.config.l2 * self.vector
        norm, rate = tf.norm(gradient), self._compute_learning_rate()
        gradient *= tf.minimum(1.0, self.config.clip_norm / norm)
        step = tf.cast(self.iteration.assign_add(1), tf.float32)
        previous_weights = self.vector[self.encoder_slice] if self.encoder_slice else None
        if self.config.weight_decay:
            self.vector.assign(self.vector * (1 - rate * self.config.weight_decay))
        if self.config.optimizer == "sgd":
            self.vector.assign_sub(rate * gradient)
        else:
            slots = {"var": self.vector.handle, "m": self.momentum.handle, "v": self.velocity.handle}
            betas = {"beta1": _BETA_1, "beta2": _BETA_2, "beta1_power": _BETA_1**step, "beta2_power": _BETA_2**step}
            tf.raw_ops.ResourceApplyAdam(**slots, **betas, lr=rate, epsilon=_EPSILON, grad=gradient)
        if self.encoder_slice:
            self._rescale_encoder_update(self.encoder_slice, previous_weights)
        if self.config.weight_average:
            decay = tf.minimum(self.config.weight_average, step / (step + 9))  # Lower in the first steps.
            self.average.assign(self.vector + decay * (self.average - self.vector))
        return norm, rate

    def _rescale_encoder_update(self, part: slice, previous_weights: tf.Tensor) -> None:
        """An update is proportional to the learning rate, for which the fused kernel takes only a scalar."""
        multiplier = self.config.encoder_learning_rate / self.config.learning_rate
        rescaled = previous_weights + multiplier * (self.vector[part] - previous_weights)
        self.vector.assign(tf.concat([self.vector[: part.start], rescaled, self.vector[part.stop :]], 0))

    def _compute_learning_rate(self) -> tf.Tensor:
        """Keras's `CosineDecay` with warm-up, without its `cond`, which copies a GPU's step count to the host."""
        step, peak = tf.cast(self.iteration, tf.float32), self.config.learning_rate
        warmup_steps = tf.cast(self.config.warmup_steps, tf.float32)
        initial = peak / tf.maximum(warmup_steps, 1)
        warmup_rate = (peak - initial) * (step / tf.maximum(warmup_steps, 1)) + initial
        if self.config.decay == "cosine":
            fraction = tf.minimum((step - warmup_steps) / tf.maximum(self.total_steps - warmup_steps, 1), 1)
            peak = peak * (0.5 * (1 + tf.cos(math.pi * fraction)))
        return tf.where(step < warmup_steps, warmup_rate, peak)
