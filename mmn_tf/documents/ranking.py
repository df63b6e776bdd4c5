"""Combines retrieval scores and the model's span probabilities into one ranking of distinct answers."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mmn_tf.documents.segmentation import truncate_to_paragraph
from mmn_tf.tasks.span.answer import SpanAnswer
from mmn_tf.tasks.span.metrics import normalize_answer

# A passage's prior probability is proportional to exp(BM25_WEIGHT * its BM25 score). Tuned with mpcm-squad.
BM25_WEIGHT = 1.0
# No answer is returned if the posterior mean of `no_answer_probability` exceeds this. The model's own threshold is too
# low for a search, since it is calibrated on unanswerable questions that were written to resemble answerable ones.
MAX_NO_ANSWER_PROBABILITY = 0.7
_MIN_ANSWERABLE_PROBABILITY = 1e-9  # Keeps the posterior defined when every passage is certain to have no answer.


class RankedSpan(NamedTuple):
    passage_index: int
    span: SpanAnswer
    probability: float


def rank_spans(
    bm25_scores: Sequence[float], predictions: Sequence[SpanAnswer], force_answer: bool = False
) -> list[RankedSpan]:
    """Returns distinct answers, best first. Takes one score and one prediction for each passage.

    An answer's probability is P(passage) P(span | passage), summed over the passages that give the same normalised
    text; it is reported at its most probable location. P(passage) is the BM25 prior times the model's probability that
    the passage has an answer, normalised over the passages.
    """
    answerable = [1 - (prediction.no_answer_probability or 0) for prediction in predictions]
    weights = np.exp(BM25_WEIGHT * (np.array(bm25_scores) - max(bm25_scores)))
    weights *= np.maximum(answerable, _MIN_ANSWERABLE_PROBABILITY)
    posteriors = (weights / weights.sum()).tolist()
    if not force_answer and 1 - np.dot(posteriors, answerable) > MAX_NO_ANSWER_PROBABILITY:
        return []

    candidates = [
        RankedSpan(index, span, posteriors[index] * span.probability)
        for index, prediction in enumerate(predictions)
        for span in map(_truncate_span, prediction.spans or [prediction])
        if any(map(str.isalnum, span.answer))
    ]
    answers: dict[tuple[str, ...], RankedSpan] = {}
    for candidate in sorted(candidates, key=lambda candidate: -candidate.probability):
        key = tuple(normalize_answer(candidate.span.answer))
        best = answers.get(key)
        answers[key] = best._replace(probability=best.probability + candidate.probability) if best else candidate
    return sorted(answers.values(), key=lambda answer: -answer.probability)


def _truncate_span(span: SpanAnswer) -> SpanAnswer:
    text = truncate_to_paragraph(span.answer)
    return dataclasses.replace(span, answer=text, end=span.start + len(text))
