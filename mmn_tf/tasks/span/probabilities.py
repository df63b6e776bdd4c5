"""Computes the probabilities that a span model reports, and whether it abstains. `xp` is NumPy or `tf.math`."""

from collections.abc import Mapping
from typing import Any

from mmn_tf.tasks.calibration import Calibration, compute_sigmoid


def compute_span_probability(
    conditional_probability: Any, outputs: Mapping[str, Any], calibration: Calibration | None, xp: Any
) -> Any:
    """Returns the probability that there is an answer and that it is the span.

    Args:
        conditional_probability: P(start) P(end) of the span, given that there is an answer.
        outputs: Those of `SpanTask.decode`.
        calibration: None leaves the model's probabilities unchanged.
        xp: The module of the arrays.
    """
    answer_probability, no_answer_probability = _compute_answerability(outputs, calibration, xp)
    if calibration:
        conditional_probability = calibration.calibrate_span(conditional_probability, no_answer_probability, xp)
    return answer_probability * conditional_probability


def compute_reported_outputs(
    outputs: Mapping[str, Any], calibration: Calibration | None, force_answer: bool, xp: Any
) -> dict[str, Any]:
    """Returns the best span's `probability`; and if the model can abstain, `no_answer_probability` and `abstains`."""
    probability = compute_span_probability(outputs["conditional_probability"], outputs, calibration, xp)
    if "no_answer_log_odds" not in outputs:
        return {"probability": probability}
    _, no_answer_probability = _compute_answerability(outputs, calibration, xp)
    abstains = (no_answer_probability > probability) & (not force_answer)
    return {"probability": probability, "no_answer_probability": no_answer_probability, "abstains": abstains}


def _compute_answerability(outputs: Mapping[str, Any], calibration: Calibration | None, xp: Any) -> tuple[Any, Any]:
    """Returns the probability that there is an answer, and its complement. Each is accurate when it is small."""
    if "no_answer_log_odds" not in outputs:
        return 1.0, 0.0
    log_odds = (calibration or Calibration()).calibrate_no_answer(outputs["no_answer_log_odds"])
    return compute_sigmoid(-log_odds, xp), compute_sigmoid(log_odds, xp)
