"""Compares the dev scores before and after fine-tuning."""

import collections
import math
from collections.abc import Sequence

from mmn_tf.evaluation.metrics import get_primary_metric, get_primary_metric_name
from mmn_tf.evaluation.paper_scores import METRIC_LABELS
from mmn_tf.example import Example
from mmn_tf.training.progress import Evaluation

MIN_DEV_EXAMPLES = 30  # With fewer, one example moves the score by more than 3 points.
_Z_95 = 1.96


def compute_change_interval(
    examples: Sequence[Example], scores_before: Sequence[float], scores_after: Sequence[float]
) -> tuple[float, float]:
    """Returns the 95% confidence interval of the mean change in per-example scores (0 to 1), in points.

    This is the adjusted Wald interval for paired data: it adds one pseudo-example that improves and one that worsens,
    so a few unchanged examples do not give an interval of zero width. Examples that share a passage are one cluster.
    """
    changes = [after - before for before, after in zip(scores_before, scores_after, strict=True)]
    adjusted_count = len(changes) + 2
    mean_change = math.fsum(changes) / adjusted_count
    residuals: dict[str, float] = collections.defaultdict(float)
    for example, change in zip(examples, changes, strict=True):
        residuals[example.passage] += change - mean_change
    margin = _Z_95 * math.hypot(*residuals.values(), 1 - mean_change, -1 - mean_change) / adjusted_count
    return 100 * max(mean_change - margin, -1), 100 * min(mean_change + margin, 1)


def format_comparison(initial: Evaluation, best: Evaluation, last: Evaluation, interval: tuple[float, float]) -> str:
    """Reports the change of `best`; or, if `best` is `initial`, that the initial weights are retained."""
    label = METRIC_LABELS[get_primary_metric_name(initial["scores"])]
    before, after = get_primary_metric(initial["scores"]), get_primary_metric(best["scores"])
    lines = [
        f"Dev {label} before fine-tuning {before:.2f}, after {after:.2f}: a change of {after - before:+.2f} "
        f"(95% interval {interval[0]:+.2f} to {interval[1]:+.2f}, {initial['scores']['count']:,} questions)."
    ]
    if best["step"] == 0:
        lines.append(
            f"No step scored higher than the initial weights, so the run keeps them; the last, step {last['step']}, "
            f"scored {get_primary_metric(last['scores']):.2f}."
        )
    elif interval[0] <= 0:
        lines.append("The interval includes 0, so the improvement is not significant.")
    return "\n".join(lines)


def format_small_dev_warning(example_count: int) -> str:
    return (
        f"The held-out set is too small to choose weights on: it has {example_count} question(s), and needs at least "
        f"{MIN_DEV_EXAMPLES}. Give more data, or a larger --dev_data."
    )
