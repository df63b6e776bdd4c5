"""Compares each ablation with its full model, and the difference with the paper's."""

import math

from experiments.markdown import ROOT, Result, format_score, format_table
from mmn_tf.evaluation.metrics import get_primary_metric
from mmn_tf.evaluation.paper_scores import METRIC_LABELS, get_paper_scores

# Dev accuracy or F1.
_PAPER_SCORES = {
    "mmn_no_characters": 56.7,
    "mmn_no_eam1": 56.3,
    "mmn_no_eam2": 55.7,
    "mmn_no_eams": 53.1,
    "mmn_no_gate": 54.9,
    "mmn_no_qpam": 50.1,
    "mpcm_no_aggregation": 72.3,
    "mpcm_no_characters": 73.0,
    "mpcm_no_filter": 74.0,
    "mpcm_no_full_matching": 74.8,
    "mpcm_no_max_matching": 73.7,
    "mpcm_no_mean_matching": 74.9,
    "mpcm_perspectives_1": 71.7,
    "mpcm_perspectives_10": 74.6,
    "mpcm_perspectives_30": 74.6,
    "mpcm_plain_cosine": 69.7,
}


def format_ablation_table(model: str, results: dict[str, Result]) -> str:
    """`results` are named after the files in experiments/ablations, and the full model's is `<model>_full`."""
    full = results.get(f"{model}_full")
    if full is None:
        return "None has been run."
    metrics = list(full["margins"])

    def format_row(change: str, result: Result, *comparison: str) -> list[str]:
        minutes = result["training"]["evaluations"][-1]["cpu_seconds"] / 60
        return [change, *(format_score(result, metric) for metric in metrics), *comparison, f"{minutes:.0f}"]

    rows = [format_row("The full model", full, "", "", "")]
    for name, result in results.items():
        if result["model"] == model and result is not full:
            _, _, *changes = (ROOT / "experiments" / "ablations" / f"{name}.flags").read_text().splitlines()
            paper_gap = _PAPER_SCORES[name] - get_primary_metric(get_paper_scores(model, full["data"]))
            gap = get_primary_metric(result["scores"]) - get_primary_metric(full["scores"])
            noise = math.hypot(get_primary_metric(result["margins"]), get_primary_metric(full["margins"]))
            verdict = "within noise" if abs(gap) <= noise else "significant" if gap * paper_gap > 0 else "reversed"
            if len(set(result["command"].split()) ^ set(full["command"].split())) != len(changes):
                verdict = "not comparable: other flags differ too"
            rows.append(format_row(f"`{' '.join(changes)}`", result, f"{gap:+z.1f}", f"{paper_gap:+.1f}", verdict))
    labels = [METRIC_LABELS[metric] for metric in metrics]
    header = ["Added flags", *labels, "Change", "In the paper", "Verdict", "Core-minutes"]
    method = f"`{full['command']}`, with seed {full['seed']}, on {full['training']['hardware']}:"
    return f"{method}\n\n{format_table(header, rows)}"
