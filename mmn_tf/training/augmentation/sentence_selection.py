"""Reduces a passage to the sentences that are relevant to a question, for cheaper epochs. Not in the papers.

A step's time grows with the passage, yet most questions depend on a few sentences.
"""

import bisect
import collections
import functools
import itertools
import math
import random
import re
from collections.abc import Sequence

from mmn_tf.text.tokenized_example import TokenizedExample
from mmn_tf.text.tokenizer import count_tokens

_SENTENCE = re.compile(r"(?:(?![.!?] )\S+ ){0,39}\S+")  # Up to a full stop, or 40 tokens.
_NEIGHBOUR_WEIGHT, _NOISE_SIGMA = 0.25, 0.4


class SentenceSelector:
    """An excerpt has at most `max_tokens` tokens, unless the sentences of the answer span alone have more."""

    def __init__(self, examples: Sequence[TokenizedExample], max_tokens: int) -> None:
        self.max_tokens = max_tokens
        passages = {example.passage for example in examples}
        counts = collections.Counter(word for passage in passages for word in _extract_stems(passage))
        self.idf = {word: math.log((len(passages) + 1) / count) for word, count in counts.items()}
        self._split_sentences = functools.cache(_SENTENCE.findall)
        self._score_sentences = functools.cache(self._compute_scores)

    def select_sentences(
        self, example: TokenizedExample, rng: random.Random, answer_tokens: range = range(0)
    ) -> tuple[TokenizedExample, int]:
        """Selects the sentences of `answer_tokens`, then the best that fit. Noise varies the selection between epochs.

        Returns:
            The example with those sentences in their order, and the number of tokens removed before `answer_tokens`.
        """
        sentences = self._split_sentences(example.passage)
        lengths = [*map(count_tokens, sentences)]
        starts = [0, *itertools.accumulate(lengths)]
        selected = {bisect.bisect(starts, token) - 1 for token in answer_tokens}
        first_answer_sentence = min(selected, default=0)
        remaining_tokens = self.max_tokens - sum(lengths[index] for index in selected)
        base_scores = self._score_sentences(example.passage, example.question, *example.options)
        scores = [score * rng.lognormvariate(0, _NOISE_SIGMA) for score in base_scores]
        for index in sorted(range(len(sentences)), key=scores.__getitem__, reverse=True):
            if index not in selected and lengths[index] <= remaining_tokens:
                selected.add(index)
                remaining_tokens -= lengths[index]
        excerpt = example._replace(passage=" ".join(sentences[index] for index in sorted(selected)))
        return excerpt, sum(lengths[index] for index in range(first_answer_sentence) if index not in selected)

    def _compute_scores(self, passage: str, *queries: str) -> list[float]:
        sentences = self._split_sentences(passage)
        relevance = self._compute_relevance(sentences, _extract_stems(" ".join(queries)))
        neighbourhoods = zip(relevance, [0, *relevance], [*relevance[1:], 0], sentences, strict=False)
        return [
            (score + _NEIGHBOUR_WEIGHT * (before + after) + 0.1) / math.sqrt(count_tokens(sentence))
            for score, before, after, sentence in neighbourhoods
        ]

    def _compute_relevance(self, sentences: list[str], query_terms: set[str]) -> list[float]:
        """Each word of the question or an option divides its IDF among the sentences that contain it."""
        matches = [sorted(_extract_stems(sentence) & query_terms) for sentence in sentences]
        sentence_frequency = collections.Counter(word for words in matches for word in words)
        return [sum(self.idf[word] / sentence_frequency[word] for word in words) for words in matches]


def _extract_stems(text: str) -> set[str]:
    """Returns the first five letters of each word, which are the same in most of its inflections."""
    return {word[:5] for word in text.lower().split()}
