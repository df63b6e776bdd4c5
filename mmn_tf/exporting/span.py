"""The exported outputs of a span model. `end` is exclusive, and is 0 for a rejected row and for "no answer"."""

import tensorflow as tf

from mmn_tf.exporting.task_exporter import PreparedBatch, TaskExporter
from mmn_tf.exporting.tensor_utils import count_joined_tokens, join_tokens
from mmn_tf.inference.ensemble import Ensemble
from mmn_tf.preprocessing.batching import split_tokens
from mmn_tf.tasks.task import Tensors
from mmn_tf.text import citations
from mmn_tf.text.graph_tokenizer import compute_span_offsets


class SpanExporter(TaskExporter):
    decision_outputs = ("start", "end")

    def prepare_batch(self, texts: Tensors, token_counts: Tensors, can_abstain: bool) -> PreparedBatch:
        zeros = tf.zeros_like(token_counts["passage"])
        default_outputs = {"start": zeros, "end": zeros, "probability": tf.cast(zeros, tf.float32)}
        if can_abstain:
            default_outputs["no_answer_probability"] = default_outputs["probability"]
        return PreparedBatch(texts, tf.ones_like(zeros, tf.bool), zeros, default_outputs)

    def predict_bucket(self, ensemble: Ensemble, texts: Tensors) -> Tensors:
        outputs = ensemble.predict(split_tokens(texts))
        outputs |= {"end": outputs["end"] + 1}
        if ensemble.task.can_abstain:
            abstention = {"start": 0, "end": 0, "probability": outputs["no_answer_probability"]}
            outputs |= {name: tf.where(outputs["abstains"], value, outputs[name]) for name, value in abstention.items()}
        return outputs

    def reject_rows(self, outputs: Tensors, is_valid: tf.Tensor) -> Tensors:
        return {name: tf.where(is_valid, output, tf.zeros_like(output)) for name, output in outputs.items()}

    def add_text_answer(self, outputs: Tensors, raw_texts: Tensors, texts: Tensors) -> Tensors:
        """`start` and `end` count code points."""
        start, end = compute_span_offsets(raw_texts["passage"], texts["passage"], outputs["start"], outputs["end"])
        answer = _strip_citation_markers(tf.strings.substr(raw_texts["passage"], start, end - start, unit="UTF8_CHAR"))
        return outputs | {"answer": answer, "start": start, "end": start + tf.strings.length(answer, unit="UTF8_CHAR")}

    def add_token_answer(self, outputs: Tensors, tokens: Tensors, texts: Tensors) -> Tensors:
        """`start` and `end` index the caller's tokens."""
        # The number of tokens up to each of the caller's indices that the model reads.
        token_counts = tf.cumsum(tf.cast(tokens["passage"] != "", tf.int32), 1)
        is_in_span = (outputs["start"][:, None] < token_counts) & (token_counts <= outputs["end"][:, None])
        answer = _strip_citation_markers(join_tokens(tf.where(is_in_span, tokens["passage"], "")))
        start, last = (
            tf.math.count_nonzero(token_counts < (outputs["start"] + count)[:, None], 1, dtype=tf.int32)
            for count in (1, count_joined_tokens(answer))
        )
        start, end = (tf.where(outputs["end"] > 0, index, 0) for index in (start, last + 1))
        return outputs | {"answer": answer, "start": start, "end": end}


def _strip_citation_markers(answers: tf.Tensor) -> tf.Tensor:
    for pattern, replacement in citations.REWRITES:
        answers = tf.strings.regex_replace(answers, pattern, replacement)
    return answers
