"""Trains and records a series of runs: python -m experiments.sweep ablations|ensembles [-- TRAINING FLAGS]

Running it again resumes it. Training flags apply to every run, so that all have the same budget.
Each run's result replaces the stored one.
"""

import subprocess
import sys
from pathlib import Path

from absl import app, flags

from experiments.markdown import RESULTS, ROOT
from experiments.record import record_result

_RUNS = flags.DEFINE_string("runs", "runs", "Parent of the run directories.")
_RESULTS = flags.DEFINE_string("results", str(RESULTS), "Directory for the result files.")
_MODELS = flags.DEFINE_list("models", ["mmn", "mpcm"], "Which models to sweep.")

_RECIPES = {"mmn": "mmn_race_tuned", "mpcm": "mpcm_squad_tuned"}
_MEMBER_COUNTS = {"mmn": 9, "mpcm": 5}
_ABLATION_EPOCHS = {"mmn": 1, "mpcm": 0.5}


def _train_run(name: str, model: str, *options: str) -> str:
    run_dir, recipe = f"{_RUNS.value}/{name}", f"--flagfile={ROOT}/experiments/{_RECIPES[model]}.flags"
    subprocess.run([sys.executable, "-m", "mmn_tf", "train", recipe, *options, f"--run_dir={run_dir}"], check=True)
    return run_dir


def run_ablations(model: str, options: list[str]) -> None:
    variants: dict[str, list[str]] = {f"{model}_full": []}
    for path in sorted(ROOT.glob(f"experiments/ablations/{model}_*.flags")):
        variants[path.stem] = [f"--flagfile={path}"]
    for name, change in variants.items():
        run_dir = _train_run(f"ablations/{name}", model, *change, f"--epochs={_ABLATION_EPOCHS[model]}", *options)
        record_result(Path(_RESULTS.value) / "ablations" / f"{name}.json", [run_dir])


def run_ensembles(model: str, options: list[str]) -> None:
    """Records the ensemble after each new member, so that an interrupted sweep still has a result."""
    members = []
    for seed in range(_MEMBER_COUNTS[model]):
        members.append(_train_run(f"ensembles/{model}_{seed}", model, *options, f"--seed={seed}"))
        if seed:
            record_result(Path(_RESULTS.value) / f"{model}_ensemble.json", members)


def main(argv: list[str]) -> None:
    sweeps = {"ablations": run_ablations, "ensembles": run_ensembles}
    if len(argv) < 2 or argv[1] not in sweeps:
        raise app.UsageError("name a sweep: ablations or ensembles")
    for model in _MODELS.value:
        sweeps[argv[1]](model, argv[2:])


if __name__ == "__main__":
    app.run(main)
