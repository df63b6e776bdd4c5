"""The progress of a run, and the selection of its best evaluation."""

from dataclasses import dataclass, field
from typing import Any

from mmn_tf.evaluation.metrics import get_primary_metric

type Evaluation = dict[str, Any]  # An entry of `evaluations` in result.json.


@dataclass
class Progress:
    """`evaluations` are the scheduled ones. In fine-tuning, the first is that of the initial weights, at step 0."""

    step: int = 0
    seconds: float = 0.0  # Spent on training steps.
    cpu_seconds: float = 0.0  # The same, summed over this process's threads.
    loss_sum: float = 0.0  # Since the last evaluation.
    evaluations: list[Evaluation] = field(default_factory=list)
    # In fine-tuning: each dev example's primary metric, from 0 to 1, for the initial and for the best weights.
    initial_example_scores: list[float] = field(default_factory=list)
    best_example_scores: list[float] = field(default_factory=list)

    @property
    def last_evaluated_step(self) -> int:
        return self.evaluations[-1]["step"] if self.evaluations else 0

    @property
    def mean_loss(self) -> float:
        return self.loss_sum / max(self.step - self.last_evaluated_step, 1)

    @property
    def evaluations_since_improvement(self) -> int:
        """Excludes step 0, so that fine-tuning continues while it recovers from an initial drop."""
        scores = [get_primary_metric(evaluation["scores"]) for evaluation in self.evaluations if evaluation["step"]]
        return len(scores) - 1 - scores.index(max(scores)) if scores else 0


def select_best_evaluation(evaluations: list[Evaluation]) -> Evaluation:
    """Returns the evaluation with the highest primary metric.

    In fine-tuning a tie selects the earliest, since the initial weights are known to generalise. In training from
    random weights it selects the latest.
    """
    is_fine_tuning = evaluations[0]["step"] == 0
    return max(
        evaluations if is_fine_tuning else evaluations[::-1], key=lambda entry: get_primary_metric(entry["scores"])
    )
