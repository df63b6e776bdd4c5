"""Explains MPCM, which adds the filter's relevancy to the views of every span model."""

from mmn_tf.explanation.span import AttentionView, SpanExplainer
from mmn_tf.inference.ensemble import Member

_FILTER_VIEW = AttentionView(
    "Similarity to the question",
    "How much a word resembles any word of the question. The model gives similar words more weight.",
)


class MpcmExplainer(SpanExplainer):
    def __init__(self, member: Member) -> None:
        super().__init__(member, {layer.name: _FILTER_VIEW for layer in member.model.layers if layer.name == "filter"})
