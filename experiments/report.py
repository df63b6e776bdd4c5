"""Rebuilds the tables and figures of docs/results.md, and the README's scores, from experiments/results."""

import collections
from pathlib import Path

from matplotlib.figure import Figure

from experiments.ablation_table import format_ablation_table
from experiments.extension_tables import format_encoder_comparison, format_search_table, format_squad2_table
from experiments.markdown import RESULTS, ROOT, Result, format_score, format_table, replace_block
from mmn_tf.evaluation.chart import draw_breakdown
from mmn_tf.evaluation.metrics import get_primary_metric
from mmn_tf.evaluation.paper_scores import METRIC_LABELS, get_paper_scores
from mmn_tf.storage import files

type Results = dict[str, Result]

_FIGURE_DIRECTORY = ROOT / "docs" / "figures"
_METRICS = {"race": ("accuracy_middle", "accuracy_high", "accuracy"), "squad": ("exact_match", "f1")}
# The results that the README shows, each with its Make target.
_TARGETS = {
    "mmn-race_test": "`make train-race-tuned`: `mmn-race`",
    "mmn-race": "",
    "mmn_paper": "`make train-race`",
    "mpcm-squad": "`mpcm-squad`",
    "mpcm_paper": "`make train-squad-mpcm`",
}


def read_results(directory: Path) -> Results:
    return {path.stem: files.read_json(path) for path in sorted(directory.glob("*.json"))}


def format_report_tables() -> dict[tuple[str, str], str]:
    """Returns each table by its page and block name."""
    results, ablations = read_results(RESULTS), read_results(RESULTS / "ablations")
    squad2_results = read_results(RESULTS / "squad2")
    tables = {
        "race": _format_scores(results, "race", "mmn"),
        "squad": _format_scores(results, "squad", "mpcm"),
        "diagnosis": _format_diagnosis(files.read_json(RESULTS / "diagnosis" / "latest.json")),
        "squad2": format_squad2_table(squad2_results),
        "encoder comparison": format_encoder_comparison(read_results(RESULTS / "encoder_comparison")),
        "document search": format_search_table(read_results(RESULTS / "document_search")),
        "methods": _format_methods(results | squad2_results),
        **{f"{model} ablations": format_ablation_table(model, ablations) for model in ("mmn", "mpcm")},
    }
    blocks = {("docs/results.md", name): table for name, table in tables.items()}
    return blocks | {("README.md", "scores"): _format_summary(results)}


def _format_scores(results: Results, family: str, model: str) -> str:
    rows, metrics = [], _METRICS[family]
    for data in (f"{family}:test", f"{family}:dev"):
        if paper_scores := get_paper_scores(model, data):
            rows.append([f"*{model.upper()} paper*", data, *(paper_scores[metric] for metric in metrics)])
        rows += [
            [name, data, *(format_score(result, metric) for metric in metrics)]
            for name, result in results.items()
            if result["data"] == data
        ]
    return format_table(["Result", "Data", *(METRIC_LABELS[metric] for metric in metrics)], rows)


def _format_epochs(result: Result) -> str:
    training = result["training"]
    epochs = f"{round(training['evaluations'][-1]['epoch'], 1):g}"
    if result.get("continues"):
        return f"{epochs}, fine-tuned"
    if "--max_steps" in result["command"]:
        return f"{epochs}, not converged"
    return f"{epochs} (best: {round(training['best']['epoch'], 1):g})"


def _format_time(result: Result) -> str:
    return f"{result['training']['evaluations'][-1]['seconds'] / 60:.0f} min"


def _format_methods(results: Results) -> str:
    """One row for each training run, with the names of all its results."""
    names = collections.defaultdict(list)
    for name, result in results.items():
        if result["members"] == 1:
            method = (f"`{result['command']}`", _format_epochs(result), _format_time(result))
            decoder = f" (`--decoder={result['decoder']}`)" if result["decoder"] else ""
            names[*method, result["training"]["hardware"]].append(name + decoder)
    rows = [[", ".join(result_names), *method] for method, result_names in names.items()]
    return format_table(["Result", "Trained by", "Epochs", "Time in steps", "Hardware"], rows)


def _format_diagnosis(measurements: Result) -> str:
    rows = [[name, f"{each['loss']:.3f}", f"{each['accuracy']:.1f}"] for name, each in measurements.items()]
    return format_table(["Questions", "Loss", "Accuracy"], rows)


def _format_summary(results: Results) -> str:
    """One row for each of the papers' figures."""
    rows = []
    for name, target in _TARGETS.items():
        result = results[name]
        device = result["training"]["hardware"].split(",")[0]
        run_cells = [target, _format_epochs(result), f"{_format_time(result)}, {device}"] if target else [""] * 3
        for metric in result["margins"]:
            score, paper_score = result["scores"][metric], get_paper_scores(result["model"], result["data"])[metric]
            comparison = f"{paper_score:.1f}, {'reached' if score >= paper_score else '**not reached**'}"
            figure = f"`{result['data']}` {METRIC_LABELS[metric]}"
            rows.append([run_cells[0], figure, f"{score:.2f}", comparison, *run_cells[1:]])
            run_cells = [""] * 3
    return format_table(["Recipe", "Figure", "Score", "Paper", "Epochs", "Time"], rows)


def _draw_curves(results: Results) -> None:
    figure = Figure((8, 3), layout="constrained")
    panels = (("mmn", "race:dev", "MMN, RACE dev accuracy"), ("mpcm", "squad:dev", "MPCM, SQuAD dev F1"))
    for axes, (model, data, title) in zip(figure.subplots(1, 2), panels, strict=True):
        for name, result in results.items():
            is_single_run = result["members"] == 1 and not result["decoder"] and not result.get("continues")
            if is_single_run and (result["model"], result["data"]) == (model, data):
                evaluations = result["training"]["evaluations"]
                scores = [get_primary_metric(evaluation["scores"]) for evaluation in evaluations]
                axes.plot([evaluation["epoch"] for evaluation in evaluations], scores, ".-", label=name)
        axes.axhline(get_primary_metric(get_paper_scores(model, data)), color="0.4", linestyle="--", label="paper")
        axes.set(title=title, xlabel="epoch", xlim=0)
        axes.legend(frameon=False, fontsize=8)
    figure.savefig(_FIGURE_DIRECTORY / "curves.png", dpi=100)


def main() -> None:
    for (page, name), table in format_report_tables().items():
        replace_block(ROOT / page, name, table)
    results = read_results(RESULTS)
    for name in ("mmn-race", "mpcm-squad"):
        draw_breakdown(results[name]["breakdown"], _FIGURE_DIRECTORY / f"{name}.png")
    _draw_curves(results)


if __name__ == "__main__":
    main()
