"""Fits a `Calibration` to a model's uncalibrated outputs, by maximum likelihood."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mmn_tf.evaluation.calibration_error import is_exact
from mmn_tf.storage.files import Arrays
from mmn_tf.tasks.calibration import (
    MIN_PROBABILITY,
    Calibration,
    compute_log_odds,
    compute_sigmoid,
    get_parameter_range,
)
from mmn_tf.tasks.task import Task
from mmn_tf.text.tokenized_example import TokenizedExample

_PRIOR_EXAMPLE_COUNT = 20  # With this many examples, the parameters move half the way from the identity to the fit.
_MAX_SWEEPS, _TOLERANCE = 200, 1e-4


class Prediction(NamedTuple):
    tokenized: TokenizedExample
    row: Arrays  # Of `Ensemble.predict`, without calibration.


def fit_calibration(task: Task, predictions: Sequence[Prediction]) -> Calibration:
    """`task` is that of the ensemble that made `predictions`."""
    if predictions[0].tokenized.options:
        return _fit_options(predictions)
    is_impossible = np.array([tokenized.example.is_impossible for tokenized, _ in predictions])
    parameters, no_answer_probabilities = {}, np.zeros(len(predictions))
    if task.can_abstain:
        log_odds = np.array([row["no_answer_log_odds"] for _, row in predictions], float)
        # The rarer label limits the evidence. Data without unanswerable questions must not disable abstention.
        example_count = 2 * min(is_impossible.sum(), (~is_impossible).sum())
        features = {"no_answer_scale": log_odds, "no_answer_bias": np.ones_like(log_odds)}
        parameters = _fit_binary(features, is_impossible, example_count)
        no_answer_probabilities = compute_sigmoid(Calibration(**parameters).calibrate_no_answer(log_odds), np)

    is_correct = np.array(
        [
            is_exact(tokenized.example, task.build_answer(tokenized, row | {"abstains": np.array(False)}))
            for tokenized, row in predictions
        ]
    )
    log_odds = compute_log_odds(np.array([row["conditional_probability"] for _, row in predictions], float), np)
    features = {"scale": log_odds, "bias": np.ones_like(log_odds), "no_answer_weight": no_answer_probabilities}
    features = {name: values[~is_impossible] for name, values in features.items()}
    return Calibration(**parameters, **_fit_binary(features, is_correct[~is_impossible], (~is_impossible).sum()))


def _fit_options(predictions: Sequence[Prediction]) -> Calibration:
    option_counts = np.array([len(tokenized.options) for tokenized, _ in predictions])
    is_option = np.arange(option_counts.max()) < option_counts[:, None]
    probabilities = np.zeros(is_option.shape)
    probabilities[is_option] = np.concatenate([row["probabilities"][: len(each.options)] for each, row in predictions])
    labels = np.array([tokenized.example.label for tokenized, _ in predictions])
    rows = labels < option_counts  # A label that is a trailing empty option has probability 0 at any temperature.
    features = {"scale": np.log(np.maximum(probabilities[rows], MIN_PROBABILITY))}
    return Calibration(**_fit_softmax(features, labels[rows], int(rows.sum()), np.where(is_option[rows], 0, -np.inf)))


def _fit_binary(features: Arrays, labels: np.ndarray, example_count: int) -> dict[str, float]:
    """Logistic regression. Each feature is [examples]."""
    class_features = {name: values[:, None] * [0, 1] for name, values in features.items()}
    return _fit_softmax(class_features, labels.astype(int), example_count, 0.0)


def _fit_softmax(
    features: Arrays, labels: np.ndarray, example_count: int, offsets: np.ndarray | float
) -> dict[str, float]:
    """Returns the weight of each feature in the logits, shrunk towards the identity.

    The loss is the cross-entropy plus a unit Gaussian prior at the identity, which bounds the weights on separable
    data. It is convex, so coordinate descent finds its minimum within each parameter's range.

    Args:
        features: [examples, classes], by field of `Calibration`.
        labels: [examples].
        example_count: The number of examples that the shrinkage assumes.
        offsets: Added to the logits.
    """
    identity = dataclasses.asdict(Calibration())
    weights = {name: identity[name] for name in features}

    def minimize_coordinate(name: str) -> float:
        other_logits = offsets + sum(weights[other] * features[other] for other in features if other != name)
        label_total = features[name][np.arange(len(labels)), labels].sum()
        low, high = get_parameter_range(name)
        while high - low > _TOLERANCE / 10:  # Bisection on the derivative.
            weight = (low + high) / 2
            logits = other_logits + weight * features[name]
            probabilities = np.exp(logits - np.logaddexp.reduce(logits, 1, keepdims=True))
            derivative = (probabilities * features[name]).sum() - label_total + weight - identity[name]
            low, high = (low, weight) if derivative > 0 else (weight, high)
        return weight

    for _ in range(_MAX_SWEEPS):
        previous = dict(weights)
        for name in features:
            weights[name] = minimize_coordinate(name)
        if all(abs(weights[name] - previous[name]) < _TOLERANCE for name in features):
            break
    fraction = float(example_count / (example_count + _PRIOR_EXAMPLE_COUNT))
    # Adding 0.0 converts -0.0.
    return {name: round(identity[name] + fraction * (weights[name] - identity[name]), 4) + 0.0 for name in features}
