"""Locks the run directory and validates the data, before TensorFlow is imported."""

import contextlib
import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from mmn_tf.config import RunConfig
from mmn_tf.datasets import sources
from mmn_tf.datasets.data_argument import Data
from mmn_tf.errors import UserError
from mmn_tf.example import Example
from mmn_tf.preprocessing.example_cache import read_cached_examples
from mmn_tf.preprocessing.token_cache import tokenize_all
from mmn_tf.records.read_options import ReadOptions
from mmn_tf.runs import Run
from mmn_tf.text.tokenized_example import TokenizedExample
from mmn_tf.training.settings import IN_MEMORY
from mmn_tf.vectors.loading import find_vectors, load_vectors
from mmn_tf.vectors.pretrained_encoder import load_encoder
from mmn_tf.vectors.word_vectors import WordVectors

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingInputs:
    run: Run
    train: list[TokenizedExample]
    dev: list[TokenizedExample]
    vectors: WordVectors  # Of words, or of an encoder's pieces.


def prepare_training_inputs(
    config: RunConfig, run_directory: Path, in_memory_data: Mapping[str, Data] | None = None
) -> TrainingInputs:
    """Reads a run's data and vectors, and checks that they and `config` match any run already in `run_directory`.

    `in_memory_data` has the records of each setting, `train_data` or `dev_data`, whose value is `IN_MEMORY`.
    """
    existing_run = Run.find(run_directory) if Run.exists(run_directory) else None
    if existing_run:
        _check_same_config(existing_run, config)
    elif run_directory.is_file() or any(not entry.name.startswith(".") for entry in run_directory.glob("*")):
        raise UserError(f"{run_directory}: contains other files and is not a run directory; name a new or empty one")

    train, dev = _read_data(config, in_memory_data or {})
    data_checksum = sources.compute_data_checksum(train + dev)
    if existing_run and existing_run.data_checksum != data_checksum:
        raise UserError(
            f"{run_directory}: its training or dev data has changed since it started; use another --run_dir"
        )
    source_run = existing_run or (Run.find(config.init_from) if config.init_from else None)
    stored_checksum = source_run.vectors_checksum if source_run else None
    if config.model.encoder:
        encoder = load_encoder(config.model.encoder, stored_checksum)
        vectors, checksum = encoder.vectors, encoder.checksum
    else:
        vectors = find_vectors(config.vectors, stored_checksum) if stored_checksum else load_vectors(config.vectors)
        checksum = vectors.checksum
    run = Run(run_directory, config, checksum, data_checksum)
    return TrainingInputs(run, tokenize_all(train), tokenize_all(dev), vectors)


@contextlib.contextmanager
def lock_run_directory(run_directory: Path) -> Iterator[None]:
    """Holds an exclusive lock, which the operating system releases however the process exits."""
    lock = FileLock(run_directory / ".mmn.lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise UserError(f"{run_directory}: another command is training in this directory") from None
    except OSError as error:
        raise UserError(f"{run_directory}: cannot be written ({error.strerror})") from error
    try:
        for pattern in (".weights.npz.*.partial", "checkpoints/.step-*.partial"):
            for partial_path in run_directory.glob(pattern):  # From a process that was killed while it wrote.
                partial_path.unlink()
        yield
    finally:
        lock.release()


def _check_same_config(run: Run, config: RunConfig) -> None:
    stored, given = run.config.flags(), config.flags()
    mismatches = [
        f"--{name}={value} (not {given[name]})" for name, value in stored.items() if given.get(name, value) != value
    ]
    if mismatches:
        raise UserError(f"{run.directory}: was started with {', '.join(mismatches)}; use those, or another --run_dir")


def _read_data(config: RunConfig, in_memory_data: Mapping[str, Data]) -> tuple[list[Example], list[Example]]:
    examples, errors = {}, []
    read_options = ReadOptions(config.columns, config.label_base, config.encoding)
    for split in ("train", "dev"):
        name = f"{split}_data"
        data = in_memory_data.get(name, getattr(config, name))
        try:
            if data == IN_MEMORY:
                raise UserError(f"the run's {name} was in memory; to resume, pass the same records to mmn_tf.train")
            examples[split] = read_cached_examples(data, config.model.task, split, read_options) if data else []
        except UserError as error:
            errors.append(str(error))
    if errors:
        raise UserError("\n".join(dict.fromkeys(errors)))
    if config.dev_data:
        return examples["train"], examples["dev"]
    train, dev = sources.split_by_passage(examples["train"])
    _log.info(
        "No --dev_data: holding out a tenth of the passages, with %d of %d questions.", len(dev), len(train + dev)
    )
    return train, dev
