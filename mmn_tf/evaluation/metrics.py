"""Aggregates the tasks' per-example metrics into scores in percent."""

import collections
import statistics
from collections.abc import Mapping, Sequence

from mmn_tf.example import Example
from mmn_tf.tasks import TASKS, infer_task
from mmn_tf.tasks.span.metrics import remove_empty_answers
from mmn_tf.tasks.task import Scores


def compute_metrics(examples: Sequence[Example], predictions: Mapping[str, str]) -> Scores:
    """Scores predictions, given by example id. An example without one counts as wrong.

    Data with an unanswerable question is scored by SQuAD 2.0's rules, and also by whether a question is answerable.
    """
    values, counts = collections.defaultdict(list), collections.Counter(count=len(examples))
    has_unanswerable = any(example.is_impossible for example in examples)
    for example in map(remove_empty_answers, examples) if has_unanswerable else examples:
        group = example.level
        if has_unanswerable:
            group = "unanswerable" if example.is_impossible else "answerable"
            counts[f"count_{group}"] += 1
        for name, value in compute_example_metrics(example, predictions.get(str(example.id))).items():
            values[name].append(value)
            if group:
                values[f"{name}_{group}"].append(value)
    return {name: 100 * statistics.fmean(values[name]) for name in sorted(values)} | dict(sorted(counts.items()))


def compute_example_metrics(example: Example, prediction: str | None) -> Scores:
    """Returns one example's metrics, from 0 to 1."""
    return infer_task(example).compute_example_metrics(example, prediction)


def get_primary_metric_name(scores: Scores) -> str:
    return next(task.primary_metric for task in TASKS.values() if task.primary_metric in scores)


def get_primary_metric(scores: Scores) -> float:
    """Returns the metric by which weights are selected."""
    return scores[get_primary_metric_name(scores)]
