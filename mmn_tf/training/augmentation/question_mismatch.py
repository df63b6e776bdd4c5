"""Makes unanswerable span questions, by pairing a passage with the question of another."""

import dataclasses
import random
from collections.abc import Sequence

from mmn_tf.text.tokenized_example import TokenizedExample
from mmn_tf.text.tokenizer import count_tokens

_NEARBY_RATE = 0.7  # Nearby examples are usually of the same article, so their questions are the hardest to reject.
_NEARBY_DISTANCE = 100  # In examples. An article of SQuAD has 200 to 300.
_MAX_ATTEMPTS = 10
_MAX_QUESTION_TOKENS = 32  # Or the replaced question's length. This bounds a batch's memory.


def mismatch_question(examples: Sequence[TokenizedExample], index: int, rng: random.Random) -> TokenizedExample | None:
    """Returns `examples[index]` with a question whose answers are not in its passage, or None if none is found."""
    target = examples[index]
    passage = target.example.passage.casefold()
    max_tokens = max(count_tokens(target.question), _MAX_QUESTION_TOKENS)
    distance = _NEARBY_DISTANCE if rng.random() < _NEARBY_RATE else len(examples)
    for _ in range(_MAX_ATTEMPTS):
        source = examples[rng.randrange(max(index - distance, 0), min(index + distance + 1, len(examples)))]
        if (
            source.example.answers
            and source.question != target.question
            and count_tokens(source.question) <= max_tokens
            and not any(answer.casefold() in passage for answer in source.example.answers)
        ):
            example = dataclasses.replace(
                target.example, question=source.example.question, answers=(), answer_start=None, is_impossible=True
            )
            return target._replace(example=example, question=source.question)
    return None
