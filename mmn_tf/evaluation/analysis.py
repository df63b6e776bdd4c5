"""The papers' analyses: scores by question type and length, and confidence intervals."""

import collections
import functools
import itertools
import math
import re
import statistics
from collections.abc import Callable, Mapping, Sequence

from mmn_tf.evaluation.metrics import compute_example_metrics, compute_metrics
from mmn_tf.example import Example
from mmn_tf.tasks import infer_task
from mmn_tf.tasks.task import LengthGrouping, Scores

type Breakdown = dict[str, dict[str, Scores]]  # By aspect, then by group.

_QUESTION_WORDS = ("how many", "how", "what", "when", "where", "which", "who", "why")


def get_question_type(example: Example) -> tuple[int, str]:
    """Returns the sort key and name of one of the task's question patterns, or else of the first question word."""
    text, patterns = example.question.lower(), infer_task(example).question_patterns
    match = re.search(rf"\b({'|'.join(_QUESTION_WORDS)})(?:m|se)?\b", text)
    name = next((name for name in patterns if re.search(patterns[name], text)), match[1] if match else "other")
    return (*_QUESTION_WORDS, *patterns, "other").index(name), name


def _get_length_group(grouping: LengthGrouping, example: Example) -> tuple[int, str]:
    if not (texts := grouping.get_texts(example)):
        return 0, "none"
    word_count = round(statistics.fmean(len(text.split()) for text in texts))
    for low, high in itertools.pairwise((0, *grouping.upper_bounds)):
        if word_count <= high:
            return high, f"{low + 1}-{high}" if high > low + 1 else str(high)
    return high + 1, f"over {high}"


def compute_metrics_by_group(examples: Sequence[Example], predictions: Mapping[str, str]) -> Breakdown:
    aspects: dict[str, Callable[[Example], tuple[int, str]]] = {"question type": get_question_type}
    for aspect, grouping in infer_task(examples[0]).length_groupings.items():
        aspects[aspect] = functools.partial(_get_length_group, grouping)
    breakdown = {}
    for aspect, get_group in aspects.items():
        groups = collections.defaultdict(list)
        for example in examples:
            groups[get_group(example)].append(example)
        breakdown[aspect] = {name: compute_metrics(groups[rank, name], predictions) for rank, name in sorted(groups)}
    return breakdown


def compute_confidence_intervals(examples: Sequence[Example], predictions: Mapping[str, str]) -> Scores:
    """Returns the half-width of each metric's 95% confidence interval. Errors are clustered by passage."""
    means = compute_metrics(examples, predictions)
    residuals: dict[str, dict[str, float]] = collections.defaultdict(lambda: collections.defaultdict(float))
    for example in examples:
        for name, value in compute_example_metrics(example, predictions.get(str(example.id))).items():
            residuals[name][example.passage] += 100 * value - means[name]
    return {name: 1.96 * math.hypot(*sums.values()) / len(examples) for name, sums in residuals.items()}
