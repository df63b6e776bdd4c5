"""Explains any span model by its start and end probabilities."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from mmn_tf.explanation import figures
from mmn_tf.explanation.attention import AttentionExtractor
from mmn_tf.explanation.highlighting import highlight_span, highlight_tokens
from mmn_tf.inference.ensemble import Member
from mmn_tf.tasks.span.answer import SpanAnswer
from mmn_tf.text.tokenized_example import TokenizedExample

_NO_ANSWER = "(no answer)"


class AttentionView(NamedTuple):
    """Describes a layer whose attention has one value for each passage token."""

    label: str
    description: str


class SpanExplainer:
    """`attention_views` adds a view of the passage for each of its layer names."""

    template = "span.html"

    def __init__(self, member: Member, attention_views: Mapping[str, AttentionView] | None = None) -> None:
        self._attention_views = attention_views or {}
        self.extract_attention = AttentionExtractor(member, self._attention_views)

    def describe_answer(self, tokenized: TokenizedExample, answer: SpanAnswer) -> dict[str, Any]:
        example, outputs = tokenized.example, self.extract_attention(tokenized)
        views: dict[str, Any] = {"Answer": highlight_span(example, answer.start, answer.end, answer.probability)}
        if example.answer_start is not None:
            views["Key"] = highlight_span(example, example.answer_start, example.answer_start + len(example.answers[0]))
        start, end = outputs.probabilities
        weights = {"Start probability": start, "End probability": end}
        weights |= {view.label: outputs.attention[name] for name, view in self._attention_views.items()}
        views |= {label: highlight_tokens(tokenized, values) for label, values in weights.items()}
        tokens = tokenized.passage.split()
        return {
            "answer_text": answer.answer or _NO_ANSWER,
            "key_text": _NO_ANSWER if example.is_impossible else " / ".join(dict.fromkeys(example.answers)),
            "attention_views": self._attention_views.values(),
            "top_tokens": {
                name: [(tokens[index], probabilities[index]) for index in np.argsort(-probabilities)[:3]]
                for name, probabilities in (("first", start), ("last", end))
            },
            "views": [{"label": label, "segments": segments} for label, segments in views.items()],
            "initial_view": 0,
        }

    def plot_attention(self, tokenized: TokenizedExample) -> dict[str, bytes]:
        start, end = self.extract_attention(tokenized).probabilities
        tokens, title = tokenized.passage.split(), tokenized.example.question
        return {"start_and_end": figures.plot_span_probabilities(start, end, tokens, title)}
