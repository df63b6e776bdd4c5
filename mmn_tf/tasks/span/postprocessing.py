"""Converts one row of `Ensemble.predict` to an answer in the user's own text."""

import dataclasses
import itertools
from collections.abc import Iterator

import numpy as np

from mmn_tf.storage.files import Arrays
from mmn_tf.tasks.calibration import MIN_PROBABILITY, Calibration
from mmn_tf.tasks.span.answer import SpanAnswer
from mmn_tf.tasks.span.decoder import SpanDecoder, TokenSpan
from mmn_tf.tasks.span.metrics import normalize_answer
from mmn_tf.tasks.span.probabilities import compute_span_probability
from mmn_tf.text.citations import strip_citation_markers
from mmn_tf.text.tokenized_example import TokenizedExample
from mmn_tf.text.tokenizer import count_tokens

_MAX_CANDIDATE_SPANS = 1_000  # Bounds the search in a passage that repeats a few words.


def build_span_answer(
    tokenized: TokenizedExample, row: Arrays, decoder: SpanDecoder, calibration: Calibration | None, top_k: int
) -> SpanAnswer:
    """With `top_k` above 1, `spans` has up to that many answers that neither overlap nor have equal normalised text.

    Its first entry is the answer itself, even if that is "no answer". A span of only punctuation is not an alternative.
    """
    passage, offsets = tokenized.example.passage, tokenized.compute_offsets()
    no_answer_probability = float(row["no_answer_probability"]) if "no_answer_probability" in row else None

    def convert_span(span: TokenSpan) -> SpanAnswer:
        start = int(offsets[span.start, 0])
        text = strip_citation_markers(passage[start : offsets[span.end, 1]])
        return SpanAnswer(text, start, start + len(text), span.probability)

    def rank_spans() -> Iterator[TokenSpan]:
        best_span = TokenSpan(int(row["start"]), int(row["end"]), float(row["probability"]))
        yield best_span
        start, end = (row[f"{name}_probabilities"][: count_tokens(tokenized.passage)] for name in ("start", "end"))
        if no_answer_probability is not None:
            start, end = (part / max(part.sum(), MIN_PROBABILITY) for part in (start, end))
        for span in itertools.islice(decoder.rank_disjoint_spans(start, end, best_span), 1, _MAX_CANDIDATE_SPANS):
            yield span._replace(probability=float(compute_span_probability(span.probability, row, calibration, np)))

    abstention = [SpanAnswer("", 0, 0, float(row["no_answer_probability"]))] if row.get("abstains") else []
    answers: dict[tuple[str, ...], SpanAnswer] = {}
    for answer in itertools.chain(abstention, map(convert_span, rank_spans())):
        if not answers or any(character.isalnum() for character in answer.answer):
            answers.setdefault(tuple(normalize_answer(answer.answer)), answer)
        if len(answers) == top_k:
            break
    spans = tuple(answers.values())
    return dataclasses.replace(spans[0], spans=spans if top_k > 1 else (), no_answer_probability=no_answer_probability)
