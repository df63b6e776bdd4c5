"""The two signatures of an export: on raw text, and on tokens."""

import functools
from typing import Any

import tensorflow as tf

from mmn_tf.config import CHOICE, SPAN
from mmn_tf.exporting.choice import ChoiceExporter
from mmn_tf.exporting.graph_batching import predict_in_buckets
from mmn_tf.exporting.server_padding import remove_server_padding
from mmn_tf.exporting.span import SpanExporter
from mmn_tf.exporting.task_exporter import TaskExporter
from mmn_tf.exporting.tensor_utils import join_tokens, reduce_all_per_row
from mmn_tf.inference.ensemble import Ensemble
from mmn_tf.preprocessing.batching import get_text_specs
from mmn_tf.tasks.task import Tensors
from mmn_tf.text.graph_tokenizer import SPACE, GraphTokenizer

EXPORTERS: dict[str, TaskExporter] = {CHOICE: ChoiceExporter(), SPAN: SpanExporter()}


class Signatures:
    def __init__(self, ensemble: Ensemble) -> None:
        self.tokenizer, self._task = GraphTokenizer(), ensemble.task
        self._exporter = EXPORTERS[ensemble.members[0].config.task]
        predict = functools.partial(predict_in_buckets, ensemble, self._exporter)
        self._predict = tf.function(
            predict, [get_text_specs(self._task), tf.TensorSpec([None], tf.bool)], autograph=False
        )

    def trace_functions(self) -> dict[str, Any]:
        methods = {"serving_default": (self.predict_text, False), "tokens": (self.predict_tokens, True)}
        return {
            name: tf.function(method, autograph=False).get_concrete_function(
                **get_text_specs(self._task, has_token_axis)
            )
            for name, (method, has_token_axis) in methods.items()
        }

    def predict_text(self, **raw_texts: tf.Tensor) -> Tensors:
        """Bytes that are not UTF-8 are read as U+FFFD."""
        raw_texts = _check_batch_sizes(raw_texts)
        raw_texts = {name: tf.strings.unicode_transcode(text, "UTF-8", "UTF-8") for name, text in raw_texts.items()}
        flat_texts = [tf.reshape(text, [-1]) for text in raw_texts.values()]
        sizes = [tf.size(text) for text in flat_texts]
        flat_tokens, flat_within_limits = (
            tf.split(output, sizes) for output in self.tokenizer(tf.concat(flat_texts, 0))
        )
        texts, alternatives, is_valid = {}, {}, True
        for (name, text), tokens, within_limits in zip(raw_texts.items(), flat_tokens, flat_within_limits, strict=True):
            texts[name] = tf.reshape(tokens, tf.shape(text))
            is_valid &= reduce_all_per_row(tf.reshape(within_limits, tf.shape(text)))
            if text.shape.rank > 1:  # A server pads only the axes after the batch axis.
                texts[name], alternatives[name] = (x[:, :, 0] for x in remove_server_padding(texts[name][:, :, None]))
        outputs = self._predict_if_unambiguous(texts, alternatives, is_valid)
        return self._exporter.add_text_answer(outputs, raw_texts, texts)

    def predict_tokens(self, **padded_tokens: tf.Tensor) -> Tensors:
        """Padding is "", and whitespace tokens are skipped."""
        tokens, alternatives = {}, {}
        for name, padded in _check_batch_sizes(padded_tokens).items():
            has_text_axis = padded.shape.rank == 3
            tokens[name], alternatives[name] = (
                tf.strings.regex_replace(candidate if has_text_axis else candidate[:, 0], SPACE, "")
                for candidate in remove_server_padding(padded if has_text_axis else padded[:, None])
            )
        texts, alternatives = tf.nest.map_structure(join_tokens, (tokens, alternatives))
        outputs = self._predict_if_unambiguous(texts, alternatives, tf.ones_like(texts["passage"], tf.bool))
        return self._exporter.add_token_answer(outputs, tokens, texts)

    def _predict_if_unambiguous(self, texts: Tensors, alternatives: Tensors, is_valid: tf.Tensor) -> Tensors:
        """Predicts `texts`, and rejects each row whose answer differs when `alternatives` replace some of them."""
        if not alternatives:
            return self._predict(texts, is_valid)
        is_equal = tf.reduce_all([reduce_all_per_row(texts[name] == alternatives[name]) for name in alternatives], 0)
        rows, batch_size = tf.where(is_valid & ~is_equal), tf.size(is_valid)
        all_outputs = self._predict(
            {
                name: tf.concat([texts[name], tf.gather_nd(text, rows)], 0)
                for name, text in (texts | alternatives).items()
            },
            tf.pad(is_valid, [[0, tf.shape(rows)[0]]], constant_values=True),
        )
        outputs = {name: output[:batch_size] for name, output in all_outputs.items()}
        is_valid = outputs.pop("valid")
        for name in self._exporter.decision_outputs:
            is_valid &= outputs[name] == tf.tensor_scatter_nd_update(
                outputs[name], rows, all_outputs[name][batch_size:]
            )
        return self._exporter.reject_rows(outputs, is_valid) | {"valid": is_valid}


def _check_batch_sizes(texts: Tensors) -> Tensors:
    """Returns `texts`, with a control dependency that raises InvalidArgumentError if their batch sizes differ."""
    sizes = {name: tf.shape(text)[0] for name, text in texts.items()}
    assertions = []
    for name, size in sizes.items():
        if name != "passage":
            template = f"`passage` and `{name}` differ in batch size: {{}} and {{}}"
            assertions.append(
                tf.Assert(size == sizes["passage"], [tf.strings.format(template, (sizes["passage"], size))])
            )
    with tf.control_dependencies(assertions):
        return {name: tf.identity(text) for name, text in texts.items()}
