"""The scores that the papers report for single models, and a table that compares measured scores with them."""

from mmn_tf.config import PAPER_DECODER
from mmn_tf.evaluation import calibration_error
from mmn_tf.tasks.task import Scores

_PAPER_SCORES: dict[tuple[str, str], Scores] = {
    ("mmn", "race:dev"): {"accuracy": 57.4, "accuracy_middle": 63.8, "accuracy_high": 54.7},
    ("mmn", "race:test"): {"accuracy": 54.7, "accuracy_middle": 61.1, "accuracy_high": 52.2},
    ("mpcm", "squad:dev"): {"exact_match": 66.1, "f1": 75.8},
}
METRIC_LABELS = {
    "accuracy": "Accuracy",
    "accuracy_middle": "RACE-M",
    "accuracy_high": "RACE-H",
    "exact_match": "Exact match",
    "f1": "F1",
    "exact_match_answerable": "Answerable exact match",
    "f1_answerable": "Answerable F1",
    "exact_match_unanswerable": "Unanswerable",
}


def get_paper_scores(model: str, data: str, decoder: str | None = None) -> Scores:
    """Returns the full model's scores on `data` in its paper, or none if `decoder` is given and is not the paper's."""
    return _PAPER_SCORES.get((model, data), {}) if decoder in (None, PAPER_DECODER) else {}


def format_score_table(scores: Scores, paper_scores: Scores, decoder: str | None = None) -> str:
    condition = f" (with --decoder={decoder})" if decoder else ""
    labels = {name: label for name, label in METRIC_LABELS.items() if name in scores}
    width = max(12, *map(len, labels.values()))
    lines = [
        f"{label:<{width}} {scores[name]:6.2f}"
        + (f"   paper {paper_scores[name]:.1f}{condition}" if name in paper_scores else "")
        for name, label in labels.items()
    ]
    lines.append(f"{'Questions':<{width}} {scores['count']:6,}")
    if calibration_error.METRIC_NAME in scores:
        lines.append(f"Expected calibration error {scores[calibration_error.METRIC_NAME]:.3f}")
    return "\n".join(lines)
