"""RACE and SQuAD through tensorflow-datasets, saved once as JSON Lines in the data directory.

It runs in a subprocess (`python -m mmn_tf.datasets.tfds NAME`), because it starts TensorFlow's runtime, after
which a training run could no longer choose its devices.
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from mmn_tf.errors import UserError
from mmn_tf.storage import files

_BUILDERS = {"race": ("race/high", "race/middle"), "squad": ("squad/v1.1",), "squad2": ("squad/v2.0",)}
_SQUAD_SPLITS = {"train": "train", "dev": "validation"}
_SQUAD_URL = "https://rajpurkar.github.io/SQuAD-explorer/"
_SPLITS = {"race": {"train": "train", "dev": "dev", "test": "test"}, "squad": _SQUAD_SPLITS, "squad2": _SQUAD_SPLITS}
_MANUAL_DOWNLOAD_INSTRUCTIONS = {
    "race": "unpack RACE.tar.gz from https://www.cs.cmu.edu/~glai1/data/race/ so that {root}/RACE/train exists",
    "squad": f"put train-v1.1.json and dev-v1.1.json from {_SQUAD_URL} in {{root}}/squad",
    "squad2": f"put train-v2.0.json and dev-v2.0.json from {_SQUAD_URL} in {{root}}/squad2",
}


def get_converted_path(name: str, split: str) -> Path:
    return files.get_data_directory() / "tfds" / f"{name}-{split}.jsonl"


def fetch_split(name: str, split: str) -> Path:
    """Returns the split's file, which is downloaded and converted first if it is missing."""
    path = get_converted_path(name, split)
    with files.create_temporary_path(path), FileLock(path.with_name(f".{name}.lock")):
        if (
            not path.exists()
            and subprocess.run([sys.executable, "-m", __name__, name], stdout=2, check=False).returncode
        ):
            hint = _MANUAL_DOWNLOAD_INSTRUCTIONS[name].format(root=files.get_data_directory())
            raise UserError(f"{name}:{split} is missing and tensorflow-datasets could not get it; {hint}")
    return path


def convert_data_set(name: str) -> None:
    """Prepares a data set, with TFDS's checksums enforced, and writes each split in a fixed order."""
    import tensorflow_datasets as tfds

    tfds.core.utils.gcs_utils._is_gcs_disabled = True  # Otherwise it waits on Google Cloud Storage when offline.
    builders = [tfds.builder(builder, data_dir=files.get_data_directory() / "tfds") for builder in _BUILDERS[name]]
    for builder in builders:
        builder.download_and_prepare(
            download_config=tfds.download.DownloadConfig(manual_dir=files.get_data_directory())
        )
    for split, tfds_split in _SPLITS[name].items():
        records = [
            _convert_to_python(record)
            for builder in builders
            for record in builder.as_dataset(tfds_split).as_numpy_iterator()
        ]
        for record in records:
            record.setdefault("id", record.get("example_id"))
        records.sort(key=lambda record: (record.get("context", ""), record["id"]))
        with files.open_atomic(get_converted_path(name, split)) as file:
            file.writelines(json.dumps(record).encode() + b"\n" for record in records)


def _convert_to_python(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _convert_to_python(entry) for key, entry in value.items()}
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, int):
        return value
    entries = (
        value.to_list() if hasattr(value, "to_list") else value.tolist() if isinstance(value, np.ndarray) else value
    )
    return [_convert_to_python(entry) for entry in entries]


if __name__ == "__main__":
    try:
        convert_data_set(sys.argv[1])
    except Exception as error:  # TFDS passes on whatever its downloader raised.
        sys.exit(f"tensorflow-datasets: {type(error).__name__}: {str(error).splitlines()[0]}")
