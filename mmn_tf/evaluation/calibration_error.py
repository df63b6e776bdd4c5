"""The expected calibration error (Naeini, Cooper and Hauskrecht 2015)."""

from collections.abc import Iterable

import numpy as np

from mmn_tf.example import Example
from mmn_tf.tasks import infer_task
from mmn_tf.tasks.task import Answer

METRIC_NAME = "expected_calibration_error"
_BIN_COUNT = 15


def compute_calibration_error(results: Iterable[tuple[Example, Answer]]) -> float:
    """Returns the mean absolute difference of probability and accuracy over bins of equal width, from 0 to 1."""
    probabilities, is_correct = np.array(
        [(answer.probability, is_exact(example, answer)) for example, answer in results]
    ).T
    bins = np.minimum(probabilities * _BIN_COUNT, _BIN_COUNT - 1).astype(int)
    return float(np.abs(np.bincount(bins, probabilities - is_correct)).sum() / len(bins))


def is_exact(example: Example, answer: Answer) -> bool:
    task = infer_task(example)
    return bool(task.compute_example_metrics(example, answer.prediction)[task.exact_metric])
