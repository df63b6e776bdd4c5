"""SQuAD's exact match and F1. The correct answer to an unanswerable question is ""."""

import collections
import dataclasses
import re
import string
from collections.abc import Sequence

from mmn_tf.example import Example

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def compute_squad_metrics(prediction: str | None, correct_answers: Sequence[str]) -> dict[str, float]:
    """Returns each metric's maximum over `correct_answers`, from 0 to 1."""
    if prediction is None:
        return {"exact_match": 0.0, "f1": 0.0}
    predicted_words, answers = normalize_answer(prediction), list(map(normalize_answer, correct_answers))
    exact_match = float(predicted_words in answers)
    f1 = max(_compute_f1(predicted_words, answer) for answer in answers) if any(correct_answers) else exact_match
    return {"exact_match": exact_match, "f1": f1}


def remove_empty_answers(example: Example) -> Example:
    """Removes the correct answers that normalise to nothing, such as ".", as SQuAD 2.0 does and v1.1 does not."""
    return dataclasses.replace(example, answers=tuple(filter(normalize_answer, example.answers)) or ("",))


def normalize_answer(text: str) -> list[str]:
    """Returns the words that SQuAD compares: in lower case, without punctuation and articles."""
    return re.sub(r"\b(a|an|the)\b", " ", text.lower().translate(_NO_PUNCTUATION)).split()


def _compute_f1(predicted_words: list[str], answer: list[str]) -> float:
    common = (collections.Counter(predicted_words) & collections.Counter(answer)).total()
    return 2 * common / (len(predicted_words) + len(answer)) if common else 0.0
