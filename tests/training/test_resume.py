"""After any interruption, the same command resumes to the weights of an uninterrupted run."""

import errno
import os
import random
import shutil
import signal
import subprocess
import time

import pytest

from mmn_tf.cli.main import main
from mmn_tf.config import SPAN
from mmn_tf.datasets import synthetic
from mmn_tf.storage import files
from tests.helpers import TINY, assert_same_arrays, get_last_step, start_command, wait_for_step, write_lines

KILL_COUNT = int(os.environ.get("MMN_TEST_KILLS", "2"))
EPOCHS = 2 + KILL_COUNT  # Of ten steps each.


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    data = write_lines(
        tmp_path_factory.mktemp("data") / "data.jsonl", list(synthetic.generate_records("dev", SPAN))[:44]
    )
    recipe = ["--learning_rate=0.02", "--warmup_steps=5", "--decay=cosine", "--weight_average=0.9", "--patience=99"]
    return ["train", *TINY, *recipe, "--batch_size=4", f"--epochs={EPOCHS}", "--cpu_replicas=2", f"--train_data={data}"]


@pytest.fixture(scope="module")
def uninterrupted_run(command, tmp_path_factory):
    run_directory = tmp_path_factory.mktemp("uninterrupted")
    assert main([*command, f"--run_dir={run_directory}"]) == 0
    return run_directory


def assert_same_final_state(run_directory, uninterrupted_run):
    for name in ("weights.npz", f"checkpoints/step-{10 * EPOCHS:09d}.npz"):
        actual, expected = files.read_arrays(run_directory / name), files.read_arrays(uninterrupted_run / name)
        actual.pop("progress", None), expected.pop("progress", None)  # It contains timings.
        assert_same_arrays(actual, expected)
    actual, expected = (
        files.read_json(run / "result.json")["evaluations"] for run in (run_directory, uninterrupted_run)
    )
    assert [(e["step"], e["train_loss"], e["dev_loss"], e["scores"]) for e in actual] == [
        (e["step"], e["train_loss"], e["dev_loss"], e["scores"]) for e in expected
    ]


def test_resume_after_random_sigkills_and_sigterm(command, uninterrupted_run, tmp_path, mmn):
    rng, arguments = random.Random(0), [*command, f"--run_dir={tmp_path}"]
    for _ in range(KILL_COUNT):  # With a checkpoint after every step, a kill often interrupts a write.
        process = start_command(*arguments, "--checkpoint_every_steps=1", stderr=subprocess.DEVNULL)
        wait_for_step(tmp_path, get_last_step(tmp_path) + rng.randint(1, 7), process)
        time.sleep(rng.uniform(0, 0.03))
        process.kill()
        assert process.wait() == -signal.SIGKILL

    process = start_command(*arguments, stderr=subprocess.PIPE)
    assert any("Training mpcm" in line for line in process.stderr)
    assert "another command is training" in mmn(*arguments, status=2)
    wait_for_step(tmp_path, get_last_step(tmp_path) + 1, process)
    process.terminate()
    assert f"Saved at step {get_last_step(tmp_path) if process.wait() == 143 else None}." in process.communicate()[1]
    mmn("train", f"--run_dir={tmp_path}", "--cpu_replicas=2")
    assert_same_final_state(tmp_path, uninterrupted_run)
    assert not list(tmp_path.rglob("*.npz.*"))


def test_resume_after_max_steps_full_disk_and_truncated_checkpoint(
    command, uninterrupted_run, tmp_path, mmn, monkeypatch
):
    arguments = [*command, f"--run_dir={tmp_path}"]
    mmn(*arguments, "--max_steps=13")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.npz")}

    def raise_disk_full(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patched:
        patched.setattr("numpy.savez", raise_disk_full)
        assert "cannot be written (No space left on device)" in mmn(*arguments, status=2)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.npz*")} == before

    os.truncate(tmp_path / "checkpoints" / "step-000000013.npz", 1000)
    mmn(*arguments)
    assert_same_final_state(tmp_path, uninterrupted_run)


def test_weights_are_unchanged_if_all_checkpoints_are_corrupt(command, uninterrupted_run, tmp_path, mmn):
    run_directory = shutil.copytree(uninterrupted_run, tmp_path / "run")
    for checkpoint in run_directory.glob("checkpoints/*"):
        os.truncate(checkpoint, 1000)
    assert "no earlier checkpoint is left" in mmn(*command, f"--run_dir={run_directory}", status=2)
    assert (run_directory / "weights.npz").read_bytes() == (uninterrupted_run / "weights.npz").read_bytes()


def test_resume_rejects_changed_flags_or_data(command, uninterrupted_run, tmp_path, mmn):
    assert "was started with --seed=0 (not 1)" in mmn(*command, f"--run_dir={uninterrupted_run}", "--seed=1", status=2)
    run_directory = shutil.copytree(uninterrupted_run, tmp_path / "run")
    files.write_json(
        run_directory / "run.json", files.read_json(run_directory / "run.json") | {"data_checksum": "other"}
    )
    assert "data has changed" in mmn(*command, f"--run_dir={run_directory}", status=2)
    assert "is not a run directory" in mmn(*command, f"--run_dir={tmp_path}", status=2)


def test_non_finite_state_is_not_saved(command, tmp_path, mmn):
    error = mmn(*command, f"--run_dir={tmp_path}", "--learning_rate=3e38", "--checkpoint_every_steps=1", status=2)
    assert "diverged" in error
    for path in tmp_path.rglob("*.npz"):
        assert all((array == array).all() for array in files.read_arrays(path).values())
