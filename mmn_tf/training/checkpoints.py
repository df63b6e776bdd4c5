"""Saves and loads the state that a run resumes from."""

import dataclasses
import json
import logging
from pathlib import Path
from typing import NamedTuple

from mmn_tf.errors import UserError
from mmn_tf.storage import files
from mmn_tf.storage.files import Arrays
from mmn_tf.training.progress import Progress

_MAX_CHECKPOINTS = 2


class Checkpoint(NamedTuple):
    progress: Progress
    state: Arrays  # The trainer's.
    best: Arrays  # The weights of the best scheduled evaluation; empty before the first.


def save_checkpoint(run_directory: Path, checkpoint: Checkpoint) -> None:
    """Writes one file atomically, and then deletes all earlier checkpoints but the latest."""
    progress = files.encode_text(json.dumps(dataclasses.asdict(checkpoint.progress)))
    best = {f"best/{name}": array for name, array in checkpoint.best.items()}
    path = run_directory / "checkpoints" / f"step-{checkpoint.progress.step:09d}.npz"
    files.write_arrays(path, checkpoint.state | best | {"progress": progress})
    for old_path in [earlier for earlier in _list_newest_first(run_directory) if earlier <= path][_MAX_CHECKPOINTS:]:
        old_path.unlink()


def load_checkpoint(run_directory: Path) -> Checkpoint | None:
    """Returns the newest readable checkpoint, or None if the run has not written any."""
    paths = _list_newest_first(run_directory)
    for path in paths:
        try:
            state = files.read_arrays(path)
        except UserError as error:
            if path == paths[-1]:
                raise UserError(f"{error}; no earlier checkpoint is left, so train into a new --run_dir") from error
            logging.getLogger(__name__).warning("%s; resuming from the checkpoint before it", error)
            continue
        progress = Progress(**json.loads(files.decode_text(state.pop("progress"))))
        best = {name.removeprefix("best/"): state.pop(name) for name in list(state) if name.startswith("best/")}
        return Checkpoint(progress, state, best)
    return None


def _list_newest_first(run_directory: Path) -> list[Path]:
    return sorted(run_directory.glob("checkpoints/step-*.npz"), reverse=True)
