"""Maps a model's probabilities to estimates of the probability that its answer is correct.

The functions take arrays and their module `xp`, NumPy or `tf.math`, so that Python and an export share them.
"""

import dataclasses
import statistics
from collections.abc import Sequence
from typing import Any

from mmn_tf.config import check_type
from mmn_tf.errors import UserError

SCALE_RANGE, BIAS_RANGE = (0.05, 20.0), (-20.0, 20.0)
MIN_PROBABILITY = 1e-30  # Keeps a logarithm finite in float32.
_MIN_COMPLEMENT = 1e-4  # Closer to 1, the log-odds of a float32 probability are mostly rounding error.


@dataclasses.dataclass(frozen=True)
class Calibration:
    """The defaults are the identity. Scales are positive, so the order of options and of spans is unchanged.

    Attributes:
        scale: Multiplies the options' logits, or a span's log-odds given that the question has an answer.
        bias: Is added to a span's log-odds.
        no_answer_weight: Multiplies the probability of "no answer", which is then added to a span's log-odds.
        no_answer_scale: Multiplies the log-odds of "no answer".
        no_answer_bias: Is added to the log-odds of "no answer".
    """

    scale: float = 1.0
    bias: float = 0.0
    no_answer_weight: float = 0.0
    no_answer_scale: float = 1.0
    no_answer_bias: float = 0.0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            check_type(f"calibration.{name}", value, float)
            low, high = get_parameter_range(name)
            if not low <= value <= high:
                raise UserError(f"calibration.{name} must be from {low} to {high}; received {value}")

    def calibrate_options(self, probabilities: Any, xp: Any) -> Any:
        """Applies the temperature 1 / `scale` to the last axis. A probability of 0 stays 0."""
        weights = probabilities**self.scale  # The largest is at least 26^-20, which float32 holds.
        return weights / xp.cumsum(weights, -1)[..., -1:]  # Unlike the sum, `cumsum` has one name in both modules.

    def calibrate_span(self, probability: Any, no_answer_probability: Any, xp: Any) -> Any:
        """Takes a span's probability given that there is an answer, and returns the same, calibrated."""
        log_odds = self.scale * compute_log_odds(probability, xp) + self.bias
        return compute_sigmoid(log_odds + self.no_answer_weight * no_answer_probability, xp)

    def calibrate_no_answer(self, log_odds: Any) -> Any:
        return self.no_answer_scale * log_odds + self.no_answer_bias


def get_parameter_range(name: str) -> tuple[float, float]:
    return SCALE_RANGE if name.endswith("scale") else BIAS_RANGE


def average_calibrations(calibrations: Sequence[Calibration | None]) -> Calibration | None:
    """Returns the calibration of an ensemble: the mean of the parameters, with the identity for None."""
    if not any(calibrations):
        return None
    parameters = [dataclasses.astuple(calibration or Calibration()) for calibration in calibrations]
    return Calibration(*map(statistics.mean, zip(*parameters, strict=True)))


def compute_log_odds(probability: Any, xp: Any) -> Any:
    return xp.log(xp.maximum(probability, MIN_PROBABILITY) / xp.maximum(1 - probability, _MIN_COMPLEMENT))


def compute_sigmoid(log_odds: Any, xp: Any) -> Any:
    return 1 / (1 + xp.exp(xp.minimum(-log_odds, 80.0)))  # The bound prevents overflow in float32.
