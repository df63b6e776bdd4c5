"""Scores runs and stores the result: python -m experiments.record NAME RUN... [--data=DATA] [--decoder=greedy]

Writes experiments/results/NAME.json, which `make report` reads. Several runs are scored as an ensemble.
On data without unanswerable questions, a model that can abstain is scored with --force_answer.
"""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from absl import app, flags

import mmn_tf
from experiments.markdown import RESULTS, ROOT
from mmn_tf.config import PAPER_DECODER, SPAN, RunConfig
from mmn_tf.datasets.sources import read_examples
from mmn_tf.evaluation.analysis import compute_confidence_intervals, compute_metrics_by_group
from mmn_tf.evaluation.metrics import compute_metrics
from mmn_tf.evaluation.predictions import read_predictions
from mmn_tf.flag_definitions import read_flag_files
from mmn_tf.runs import Run, find_runs
from mmn_tf.runtime import start_tensorflow
from mmn_tf.storage import files
from mmn_tf.training.progress import Progress
from mmn_tf.training.settings import build_run_config

_DATA = flags.DEFINE_string("data", "", "What to score. Default: the run's dev data.")
_DECODER = flags.DEFINE_string("decoder", "", "Span decoder. Default: joint, the paper's.")


def record_result(path: Path, models: Sequence[str], data: str = "", decoder: str = "") -> None:
    runs = find_runs(models)
    start_tensorflow()
    config, progress = runs[0].config, files.read_json(runs[0].result_path)
    data = data or config.dev_data
    examples = read_examples(data, config.model.task)
    with tempfile.TemporaryDirectory() as temporary_directory:
        predictions_path = Path(temporary_directory) / "predictions.json"
        span_decoder = (decoder or PAPER_DECODER) if config.model.task == SPAN else None
        force_answer = runs[0].can_abstain and not any(example.is_impossible for example in examples)
        mmn_tf.evaluate(models, data, predictions=predictions_path, decoder=span_decoder, force_answer=force_answer)
        predictions = read_predictions(predictions_path)
    result = {
        "model": config.model.name,
        "command": "; ".join(map(format_training_command, runs)),
        "continues": Path(config.init_from).name,
        "seed": config.training.seed,
        "members": len(runs),
        "data": data,
        "decoder": decoder,
        "scores": compute_metrics(examples, predictions),
        "margins": compute_confidence_intervals(examples, predictions),
        "breakdown": compute_metrics_by_group(examples, predictions),
        "training": progress,
    }
    files.write_json(path, result, indent=1)


def format_training_command(run: Run) -> str:
    """Names the run's flag file if it has one, and otherwise the flags that differ from the paper's."""
    settings, progress = run.get_stored_flags(), files.read_json(run.result_path)
    source, defaults = _find_flag_file(settings) or (f"--model={settings['model']}", _get_paper_settings(settings))
    if settings["init_from"] != defaults["init_from"]:
        settings["init_from"] = f"runs/{Path(run.config.init_from).name}"
        defaults["dropout"] = None  # If omitted, it would be inherited from that run.
    changes = [f"--{name}={value}" for name, value in settings.items() if value != defaults[name]]
    last_step = progress["evaluations"][-1]["step"]
    stalled_count = Progress(evaluations=progress["evaluations"]).evaluations_since_improvement
    is_finished = last_step == progress["planned_steps"] or stalled_count >= run.config.training.patience
    stop = [] if is_finished else [f"--max_steps={last_step}"]
    return " ".join(["mmn train", source, *changes, *stop])


def _find_flag_file(settings: dict[str, Any]) -> tuple[str, dict[str, Any]] | None:
    """The flag for a file that gives all `settings` but the seed, and that file's settings."""
    for path in sorted(ROOT.glob("experiments/*.flags")):
        recipe = build_run_config(read_flag_files(path)).flags()
        if recipe | {"seed": settings["seed"]} == settings:
            return f"--flagfile={path.relative_to(ROOT)}", recipe
    return None


def _get_paper_settings(settings: dict[str, Any]) -> dict[str, Any]:
    return RunConfig.from_flags(
        {name: settings[name] for name in ("model", "train_data", "dev_data", "vectors")}
    ).flags()


if __name__ == "__main__":
    app.run(lambda argv: record_result(RESULTS / f"{argv[1]}.json", argv[2:], _DATA.value, _DECODER.value))
