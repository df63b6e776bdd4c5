"""Finds and validates the files of the BERT model that `--encoder` names. It does not import TensorFlow."""

import functools
import hashlib
import importlib.util
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mmn_tf.errors import UserError
from mmn_tf.storage import files
from mmn_tf.vectors.word_vectors import WordVectors

UNKNOWN_PIECE, START_PIECE, SEPARATOR_PIECE = "[UNK]", "[CLS]", "[SEP]"

_FILE_NAMES = ("config.json", "tokenizer_config.json", "vocab.txt", "model.safetensors")
_REQUIRED_MODULES = ("keras_hub", "huggingface_hub", "safetensors")
_HUB_NAME = re.compile(r"(?P<repository>\w[\w.-]*(/\w[\w.-]*)?)(@(?P<revision>\S+))?")
_COMMIT = re.compile(r"[0-9a-f]{40}")
_TABLE_NAME = "embeddings.word_embeddings.weight"
# The values that KerasHub's `BertBackbone` implements, by key of config.json.
_SUPPORTED_VALUES: dict[str, tuple[Any, ...]] = {
    "model_type": ("bert",),
    "hidden_act": (None, "gelu", "gelu_new"),
    "position_embedding_type": (None, "absolute"),
    "type_vocab_size": (None, 2),
}
# The key of config.json and the minimum value, by argument of `BertBackbone`.
_SIZES = {
    "num_layers": ("num_hidden_layers", 1),
    "num_heads": ("num_attention_heads", 1),
    "hidden_dim": ("hidden_size", 1),
    "intermediate_dim": ("intermediate_size", 1),
    "max_sequence_length": ("max_position_embeddings", 16),
}


@dataclass(frozen=True, eq=False)
class PretrainedEncoder:
    """A BERT model in Hugging Face's file format.

    Attributes:
        source: The value of `--encoder` that finds these files again: a directory, or NAME@COMMIT.
        sizes: The arguments of `BertBackbone`.
        vectors: The word pieces and their embeddings, which stay frozen.
        checksum: Of all the files.
    """

    source: str
    directory: Path
    sizes: dict[str, int]
    lowercase: bool
    strip_accents: bool
    vectors: WordVectors
    checksum: str


def is_pinned(source: str) -> bool:
    """Whether `source` has the form NAME@COMMIT."""
    return bool(_COMMIT.fullmatch(source.partition("@")[2]))


def load_encoder(source: str, checksum: str | None = None) -> PretrainedEncoder:
    """`source` is a directory or NAME[@REVISION]. Raises UserError if its files differ from a run's `checksum`."""
    if missing_modules := [name for name in _REQUIRED_MODULES if importlib.util.find_spec(name) is None]:
        raise UserError(f"--encoder needs {', '.join(missing_modules)}; run: pip install 'mmn_tf[encoder]'")
    source, directory = (source, Path(source)) if os.path.isdir(source) else _download_files(source)
    if missing_names := [name for name in _FILE_NAMES if not (directory / name).is_file()]:
        raise UserError(f"--encoder={source}: the directory has no {', '.join(missing_names)}")
    encoder = _read_encoder(source, directory, tuple((directory / name).stat().st_mtime_ns for name in _FILE_NAMES))
    if checksum not in (None, encoder.checksum):
        raise UserError(
            f"--encoder={source}: checksum {encoder.checksum} does not match vectors_checksum {checksum} in run.json"
        )
    return encoder


def _download_files(source: str) -> tuple[str, Path]:
    """Returns NAME@COMMIT and its directory in Hugging Face's cache. A cached commit needs no network."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if not (match := _HUB_NAME.fullmatch(source)):
        raise UserError(f"--encoder={source}: is neither a directory nor a Hugging Face name, NAME[@REVISION]")
    repository, revision = match["repository"], match["revision"]
    for name in _FILE_NAMES:
        try:
            # `hf_hub_download` can send a request for its user agent even when the file is cached.
            cached_path = try_to_load_from_cache(repository, name, revision=revision) if is_pinned(source) else None
            path = cached_path if isinstance(cached_path, str) else hf_hub_download(repository, name, revision=revision)
            directory = Path(path).parent
        except Exception as error:  # Those of the client and of its HTTP library have no common base class.
            raise UserError(
                f"--encoder={source}: is not a directory, and {name} cannot be downloaded from Hugging Face "
                f"({type(error).__name__}: {str(error).strip().partition('\n')[0]})"
            ) from error
        revision = directory.name
    return f"{repository}@{revision}", directory


@functools.lru_cache(maxsize=4)
def _read_encoder(source: str, directory: Path, modification_times: tuple[int, ...]) -> PretrainedEncoder:
    """`modification_times` is only part of the cache key."""
    sizes, options = _read_sizes(directory / "config.json"), _read_object(directory / "tokenizer_config.json")
    lowercase = bool(options.get("do_lower_case", True))
    strip_accents = lowercase if options.get("strip_accents") is None else bool(options["strip_accents"])
    digest = hashlib.sha256()
    for name in _FILE_NAMES:
        with files.translate_read_errors(directory / name), (directory / name).open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    vectors = _read_vectors(directory, sizes["hidden_dim"])
    return PretrainedEncoder(source, directory, sizes, lowercase, strip_accents, vectors, digest.hexdigest())


def _read_object(path: Path) -> dict[str, Any]:
    if not isinstance(record := files.read_json(path), dict):
        raise UserError(f"{path}: must contain a JSON object")
    return record


def _read_sizes(path: Path) -> dict[str, int]:
    config = _read_object(path)
    for key, values in _SUPPORTED_VALUES.items():
        if config.get(key) not in values:
            supported = " or ".join(map(repr, filter(None, values)))
            raise UserError(f"{path}: {key} is {config.get(key)!r}; --encoder supports {supported}")
    for key, minimum in _SIZES.values():
        if not isinstance(config.get(key), int) or config[key] < minimum:
            raise UserError(f"{path}: {key} must be an integer of at least {minimum}; received {config.get(key)!r}")
    return {argument: config[key] for argument, (key, _) in _SIZES.items()}


def _read_vectors(directory: Path, hidden_dim: int) -> WordVectors:
    from safetensors import SafetensorError, safe_open

    vocabulary_path, weights_path = directory / "vocab.txt", directory / "model.safetensors"
    lines = vocabulary_path.read_text("utf-8-sig", "replace").rstrip(" \t\n").split("\n")
    rows = {line.rstrip(" \t"): row for row, line in enumerate(lines)}
    if missing_pieces := [piece for piece in (UNKNOWN_PIECE, START_PIECE, SEPARATOR_PIECE) if piece not in rows]:
        raise UserError(f"{vocabulary_path}: has no {', '.join(missing_pieces)}")
    try:
        with safe_open(weights_path, "np") as file:
            name = next(filter(lambda key: key.endswith(_TABLE_NAME), file.keys()), _TABLE_NAME)
            table = file.get_tensor(name).astype(np.float32, copy=False)
    except (SafetensorError, TypeError) as error:  # TypeError is for a dtype that NumPy lacks.
        raise UserError(f"{weights_path}: cannot be read ({error})") from error
    if table.shape[1:] != (hidden_dim,) or len(table) < len(lines):
        raise UserError(f"{weights_path}: {name} has shape {table.shape}; expected {(len(lines), hidden_dim)}")
    return WordVectors(list(rows), np.fromiter(rows.values(), np.int32), table)
