"""MMN's exact word matching feature."""

from typing import Any

import tensorflow as tf

from mmn_tf.layers.base import Layer, Shape, serializable


@serializable
class ExactMatch(Layer):
    """Binary features: whether a token occurs in the passage, the question and an option, excluding its own text.

    Shapes: word ids [batch, 1, lp], [batch, 1, lq] and [batch, options, la], 0 for padding -> three of [..., 3].

    Args:
        each_option: Give passage and question one set of features for each option, rather than one for all options.
    """

    def __init__(self, each_option: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.each_option = each_option
        self.built = True

    def call(self, passage: tf.Tensor, question: tf.Tensor, options: tf.Tensor) -> list[tf.Tensor]:
        option_tokens = options if self.each_option else tf.reshape(options, [tf.shape(options)[0], 1, -1])
        return [
            self._stack_features(False, _find_matches(passage, question), _find_matches(passage, option_tokens)),
            self._stack_features(_find_matches(question, passage), False, _find_matches(question, option_tokens)),
            self._stack_features(_find_matches(options, passage), _find_matches(options, question), False),
        ]

    def _stack_features(self, *features: Any) -> tf.Tensor:
        shape = tf.shape(features[0] | features[1] | features[2])
        return tf.cast(tf.stack([tf.broadcast_to(feature, shape) for feature in features], -1), self.compute_dtype)

    def compute_output_shape(self, passage_shape: Shape, question_shape: Shape, options_shape: Shape) -> list[Shape]:
        copy_count = options_shape[1] if self.each_option else 1
        return [(shape[0], copy_count, shape[2], 3) for shape in (passage_shape, question_shape)] + [
            (*options_shape, 3)
        ]


def _find_matches(ids: tf.Tensor, others: tf.Tensor) -> tf.Tensor:
    return (ids > 0) & tf.reduce_any(ids[..., None] == others[..., None, :], -1)
