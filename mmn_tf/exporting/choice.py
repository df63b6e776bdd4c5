"""The exported outputs of a multiple-choice model. Trailing empty options are padding."""

import tensorflow as tf

from mmn_tf import limits
from mmn_tf.exporting.task_exporter import PreparedBatch, TaskExporter
from mmn_tf.inference.ensemble import Ensemble
from mmn_tf.ops.masking import make_mean_weights
from mmn_tf.preprocessing.batching import split_tokens
from mmn_tf.tasks.task import Tensors


class ChoiceExporter(TaskExporter):
    decision_outputs = ("index",)

    def prepare_batch(self, texts: Tensors, token_counts: Tensors, can_abstain: bool) -> PreparedBatch:
        option_mask = tf.cumsum(token_counts["options"], 1, reverse=True) > 0
        option_counts = tf.math.count_nonzero(option_mask, 1, dtype=tf.int32)
        is_valid = (option_counts > 0) & (option_counts <= limits.MAX_OPTION_COUNT)
        is_valid &= token_counts["passage"] * option_counts <= limits.MAX_PASSAGE_TOKENS_TIMES_OPTIONS
        probabilities = make_mean_weights(option_mask | (option_counts == 0)[:, None], tf.float32)
        default_outputs = {"index": tf.zeros_like(option_counts) - 1, "probabilities": probabilities}
        return PreparedBatch(texts | {"offered": option_mask}, is_valid, option_counts, default_outputs)

    def predict_bucket(self, ensemble: Ensemble, texts: Tensors) -> Tensors:
        column_count = tf.shape(texts["offered"])[1]
        option_count = tf.reduce_max(tf.math.count_nonzero(texts["offered"], 1, dtype=tf.int32))
        texts = texts | {name: texts[name][:, :option_count] for name in ("options", "offered")}
        outputs = ensemble.predict(split_tokens(texts))
        return outputs | {"probabilities": tf.pad(outputs["probabilities"], [[0, 0], [0, column_count - option_count]])}

    def reject_rows(self, outputs: Tensors, is_valid: tf.Tensor) -> Tensors:
        uniform = make_mean_weights(tf.cumsum(outputs["probabilities"], 1, reverse=True) > 0, tf.float32)
        return {
            "index": tf.where(is_valid, outputs["index"], -1),
            "probabilities": tf.where(is_valid[:, None], outputs["probabilities"], uniform),
        }

    def add_text_answer(self, outputs: Tensors, raw_texts: Tensors, texts: Tensors) -> Tensors:
        return outputs | {"answer": _gather_option(raw_texts["options"], outputs["index"])}

    def add_token_answer(self, outputs: Tensors, tokens: Tensors, texts: Tensors) -> Tensors:
        return outputs | {"answer": _gather_option(texts["options"], outputs["index"])}


def _gather_option(options: tf.Tensor, index: tf.Tensor) -> tf.Tensor:
    """Returns each row's option at `index`, or "" where that is -1."""
    return tf.gather(tf.pad(options, [[0, 0], [1, 0]], constant_values=""), index + 1, batch_dims=1)
