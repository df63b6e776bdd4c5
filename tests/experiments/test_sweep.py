"""What a sweep trains and records. The training itself is left out."""

from pathlib import Path

import pytest
from absl import flags
from absl.testing import flagsaver

from experiments import sweep
from mmn_tf.config import TrainingConfig
from mmn_tf.flag_definitions import define_training_flags, get_given_settings
from mmn_tf.training.settings import build_run_config


@pytest.fixture
def run_sweep(monkeypatch):
    """Returns each run directory's settings, and the result files with the runs that each was made from."""
    settings, recorded = {}, []

    def note_settings(command, check):
        values = flags.FlagValues()
        define_training_flags(values)
        values(command[command.index("train") :])
        given = get_given_settings(values)
        run_directory = given.pop("run_dir")
        settings[run_directory] = build_run_config(given).flags()

    def run(*arguments, model):
        with flagsaver.as_parsed(runs="runs", results=str(sweep.RESULTS), models=model):
            sweep.main(["sweep", *arguments])
        return settings, recorded

    monkeypatch.setattr(sweep.subprocess, "run", note_settings)
    monkeypatch.setattr(sweep, "record_result", lambda path, runs: recorded.append((path, list(runs))))
    return run


@pytest.mark.parametrize(("model", "ablations"), [("mmn", 6), ("mpcm", 10)])
def test_ablations_share_the_full_models_budget_and_replace_stored_results(run_sweep, model, ablations):
    settings, recorded = run_sweep("ablations", "--epochs=3", model=model)
    full = settings.pop(f"runs/ablations/{model}_full")
    assert full["epochs"] == 3
    changes = {frozenset(each.items() - full.items()) for each in settings.values()}
    assert len(changes) == ablations
    assert all(change and not dict(change).keys() & vars(TrainingConfig()) for change in changes)
    assert [path.stem for path, _ in recorded] == [Path(run).name for _, (run,) in recorded]
    assert len(recorded) == ablations + 1


@pytest.mark.parametrize(("model", "members"), [("mmn", 9), ("mpcm", 5)])
def test_an_ensemble_is_recorded_as_it_grows_by_seeds(run_sweep, model, members):
    settings, recorded = run_sweep("ensembles", model=model)
    assert [each["seed"] for each in settings.values()] == list(range(members))
    assert [runs for _, runs in recorded] == [list(settings)[:size] for size in range(2, members + 1)]
