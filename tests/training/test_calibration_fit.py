"""The fit of a calibration, on outputs whose true probabilities are known."""

import dataclasses

import numpy as np
import pytest
import tensorflow as tf

from mmn_tf.evaluation.calibration_error import compute_calibration_error
from mmn_tf.example import Example
from mmn_tf.tasks.calibration import Calibration, average_calibrations
from mmn_tf.tasks.choice.answer import ChoiceAnswer
from mmn_tf.tasks.choice.task import ChoiceTask
from mmn_tf.tasks.span.task import SpanTask
from mmn_tf.text.tokenized_example import TokenizedExample
from mmn_tf.training.calibration_fit import Prediction, fit_calibration

SPAN_TASK = SpanTask(can_abstain=True)


def compute_sigmoid(x):
    return 0.5 + 0.5 * np.tanh(x / 2)


def generate_span_predictions(count, truth, seed=0):
    """Each prediction is the span "x", and the labels are sampled from the probabilities under `truth`."""
    rng, predictions = np.random.default_rng(seed), []
    for no_answer_log_odds, span_log_odds in rng.normal(0, 3, (count, 2)):
        no_answer = compute_sigmoid(truth.no_answer_scale * no_answer_log_odds + truth.no_answer_bias)
        is_correct = rng.random() < compute_sigmoid(truth.scale * span_log_odds + truth.bias)
        label = {"is_impossible": True} if rng.random() < no_answer else {"answers": ("x" if is_correct else "y",)}
        row = {"start": 0, "end": 0, "no_answer_log_odds": no_answer_log_odds}
        row = SPAN_TASK.calibrate_outputs(row | {"conditional_probability": compute_sigmoid(span_log_odds)}, np)
        predictions.append(Prediction(TokenizedExample(Example(0, "x y", "?", **label), "x y", "?", ()), row))
    return predictions


def test_span_fit_recovers_the_parameters():
    truth = Calibration(scale=0.5, bias=0.7, no_answer_scale=0.4, no_answer_bias=-0.5)
    fitted = fit_calibration(SPAN_TASK, generate_span_predictions(4000, truth))
    assert vars(fitted) | {"no_answer_weight": 0} == pytest.approx(vars(truth), abs=0.1)
    assert abs(fitted.no_answer_weight) < 0.3


def test_choice_fit_recovers_the_temperature_with_different_option_counts():
    rng, predictions = np.random.default_rng(0), []
    for option_count in rng.integers(2, 6, 2000):
        truth, options = rng.dirichlet([1] * option_count), ("x",) * option_count
        example = Example(0, "p", "q", options, int(rng.choice(option_count, p=truth)))
        row = {"probabilities": np.pad(truth**2 / (truth**2).sum(), (0, 1))}
        predictions.append(Prediction(TokenizedExample(example, "p", "q", options), row))
    assert fit_calibration(ChoiceTask(), predictions).scale == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("seed", range(5))
def test_tiny_dev_set_stays_near_the_identity(seed):
    fitted = fit_calibration(SPAN_TASK, generate_span_predictions(2, Calibration(bias=-20), seed))
    assert vars(fitted) == pytest.approx(vars(Calibration()), abs=0.1)


@pytest.mark.parametrize("no_answer_bias", [-20, 20])
def test_dev_set_with_one_kind_of_question_leaves_no_answer_unchanged(no_answer_bias):
    fitted = fit_calibration(SPAN_TASK, generate_span_predictions(200, Calibration(no_answer_bias=no_answer_bias)))
    assert (fitted.no_answer_scale, fitted.no_answer_bias) == (1, 0)


@pytest.mark.parametrize("scale", [0.05, 0.7, 20])
def test_option_temperature_equals_a_softmax_and_keeps_padding_at_zero(scale):
    logits = np.random.default_rng(0).normal(0, 1, (50, 26)).astype(np.float32)
    logits[0], logits[1:, 20:] = 0, -1e9
    probabilities, expected = tf.nn.softmax(logits), tf.nn.softmax(scale * logits)
    for values, xp in ((probabilities, tf.math), (probabilities.numpy(), np)):
        np.testing.assert_allclose(Calibration(scale).calibrate_options(values, xp), expected, 1e-4, 1e-6)


def test_ensemble_calibration_is_the_mean():
    assert average_calibrations([None, None]) is None
    assert dataclasses.astuple(average_calibrations([Calibration(0.5, 1.0), None])) == (0.75, 0.5, 0, 1, 0)


def test_calibration_error_weights_each_bin_by_its_size():
    cases = [(1.0, 0), (0.96, 0), (0.95, 1), (0.55, 0)]  # The probability of option 0, and the label.
    results = [
        (Example(0, "p", "q", ("x", "y"), label), ChoiceAnswer("x", 0, [probability, 1 - probability]))
        for probability, label in cases
    ]
    assert compute_calibration_error(results) == pytest.approx(0.75 * (0.97 - 2 / 3) + 0.25 * (1 - 0.55))
