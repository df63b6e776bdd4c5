"""The demo's recipes converge, and runs write their results and summaries."""

import json

import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

from mmn_tf.evaluation import paper_scores
from mmn_tf.storage import files
from tests.helpers import CHOICE_RUN, EXAMPLES, ROOT, TINY, assert_same_arrays


@pytest.mark.parametrize(
    ("model", "score", "image_tag"),
    [("mmn", "accuracy", "softsel_eam1_question_passage"), ("mpcm", "exact_match", "start_and_end")],
)
def test_demo_recipe(model, score, image_tag, mmn, tmp_path, monkeypatch):
    monkeypatch.setitem(paper_scores._PAPER_SCORES, (model, "sample:dev"), {score: 12.5})
    recipe = [f"--flagfile={ROOT}/experiments/demo_{model}.flags", *(["--decoder=joint"] if model == "mpcm" else [])]
    printed = mmn("train", *recipe, f"--run_dir={tmp_path}", "--cpu_replicas=1")
    assert "paper 12.5" in printed
    assert json.loads(mmn("evaluate", tmp_path, "--data=sample:test", "--json"))[score] > 90

    actual, paper = (
        set(EventAccumulator(str(tmp_path / name)).Reload().Tags()["tensors"])
        for name in ("tensorboard", "tensorboard/paper")
    )
    scalars = {f"train/{name}" for name in ("loss", "learning_rate", "gradient_norm", "questions_per_second")}
    assert {
        *scalars,
        f"dev/{score}",
        "dev/loss",
        "dev/sample_answers",
        f"{image_tag}/question_1",
        "_hparams_/session_start_info",
    } <= actual
    assert paper == {f"dev/{score}"}


def test_early_stopping(mmn, tmp_path):
    mmn(
        "train",
        *TINY,
        f"--train_data={EXAMPLES}/span.jsonl",
        f"--run_dir={tmp_path}",
        "--learning_rate=0",
        "--patience=2",
    )
    assert files.read_json(tmp_path / "result.json")["steps"] == 3


def test_synthetic_pretraining_precedes_epochs_and_requires_multiple_choice(mmn, tmp_path):
    command = ["train", f"--run_dir={tmp_path}", "--practice_steps=3", "--epochs=2", "--cpu_replicas=1"]
    assert "is for multiple choice" in mmn(*command, *TINY, status=2)
    small = ["--model=mmn", "--units=2", "--noeam1", "--noeam2", "--vectors=sample"]
    mmn(*command, *small, f"--train_data={EXAMPLES}/choice.jsonl")
    evaluations = files.read_json(tmp_path / "result.json")["evaluations"]
    assert [(evaluation["step"], evaluation["epoch"]) for evaluation in evaluations] == [(3, 0), (4, 1), (5, 2)]


def test_fine_tuning_starts_from_the_named_weights_and_keeps_their_architecture(mmn, tmp_path):
    command = ["train", f"--init_from={CHOICE_RUN}", f"--train_data={EXAMPLES}/quiz.csv", f"--run_dir={tmp_path}"]
    assert "--units: differs" in mmn(*command, "--units=7", status=2)
    assert "held-out" in mmn(*command, "--max_steps=1", "--learning_rate=1e-4", "--cpu_replicas=1")
    tuned, source = (files.read_arrays(run / "weights.npz") for run in (tmp_path, CHOICE_RUN))
    assert_same_arrays(tuned, source, 1.1e-4)
    assert [evaluation["step"] for evaluation in files.read_json(tmp_path / "result.json")["evaluations"]] == [0, 1]
    initial, updated = (files.read_arrays(path)["vector"] for path in sorted(tmp_path.glob("checkpoints/*")))
    assert 0 < abs(updated - initial).max() < 1.1e-4
