"""Computes the scores and the loss on the dev data, in one pass through the path of `mmn evaluate`."""

import math
import statistics
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tqdm import tqdm

from mmn_tf.evaluation.metrics import compute_metrics
from mmn_tf.example import Example
from mmn_tf.inference.reader import Reader
from mmn_tf.storage.files import Arrays
from mmn_tf.tasks.task import Answer, Scores, Task
from mmn_tf.text.tokenized_example import TokenizedExample
from mmn_tf.training.calibration_fit import Prediction


class DevResult(NamedTuple):
    scores: Scores
    loss: float | None  # The mean over the examples whose loss is finite; None if there are none.
    answers: dict[str, Answer]  # By example id.
    example_scores: list[float]  # Each example's primary metric, from 0 to 1.


def predict_examples(
    reader: Reader, examples: Sequence[Example], check_signals: Callable[[], None] = lambda: None
) -> list[Prediction]:
    predictions = []
    results = reader.map_outputs(Prediction, examples)
    for _, prediction in tqdm(results, "Evaluating", len(examples), leave=False, disable=None):
        check_signals()
        predictions.append(prediction)
    return predictions


def evaluate_predictions(task: Task, predictions: Sequence[Prediction]) -> DevResult:
    examples = [tokenized.example for tokenized, _ in predictions]
    answers = {str(tokenized.example.id): task.build_answer(tokenized, row) for tokenized, row in predictions}
    texts = {example_id: answer.prediction for example_id, answer in answers.items()}
    losses = [loss for prediction in predictions if math.isfinite(loss := _compute_loss(task, *prediction))]
    example_scores = [task.compute_example_metrics(each, texts[str(each.id)])[task.primary_metric] for each in examples]
    return DevResult(
        compute_metrics(examples, texts), statistics.fmean(losses) if losses else None, answers, example_scores
    )


def _compute_loss(task: Task, tokenized: TokenizedExample, row: Arrays) -> float:
    """Returns the cross-entropy, which is infinite for a target that the model cannot predict."""
    if tokenized.example.is_impossible and not task.can_abstain:
        return math.inf
    probabilities = [
        float(row[name][target]) if target < len(row[name]) else 0.0
        for name, target in zip(task.distribution_names, task.compute_targets(tokenized), strict=True)
    ]
    return -sum(map(math.log, probabilities)) if all(probabilities) else math.inf
