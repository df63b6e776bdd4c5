"""Reads training data, with a cache of the validated examples of RACE and SQuAD in the data directory."""

import contextlib
import dataclasses
import hashlib
import json
import operator
import sys
from collections.abc import Sequence
from pathlib import Path

from mmn_tf.datasets import data_argument, sources
from mmn_tf.errors import UserError
from mmn_tf.example import Example
from mmn_tf.records.read_options import ReadOptions
from mmn_tf.storage import files

_get_fields = operator.attrgetter(*(field.name for field in dataclasses.fields(Example)))


def read_cached_examples(data: data_argument.Data, task: str, split: str, read_options: ReadOptions) -> list[Example]:
    """Has the result of `sources.read_examples`. Each data set has one cache file, which stores its own key."""
    source_path = data_argument.get_local_path(data)
    if source_path is None or not source_path.exists():
        return sources.read_examples(data, task, split, read_options)
    with files.translate_read_errors(source_path):
        key = f"{task} {sys.version} {_compute_code_checksum()} {files.compute_file_version(source_path)}"
    cache_path = files.get_data_directory() / "examples" / f"{str(data).replace(':', '-')}.npz"
    with contextlib.suppress(UserError, KeyError):  # A missing or corrupt cache is rebuilt.
        arrays = files.read_arrays(cache_path)
        if files.decode_text(arrays["key"]) == key:
            return _decode_examples(files.decode_text(arrays["examples"]))
    examples = sources.read_examples(data, task, split, read_options)
    arrays = {"key": files.encode_text(key), "examples": files.encode_text(_encode_examples(examples))}
    with contextlib.suppress(UserError):  # The data directory may be read-only.
        files.write_arrays(cache_path, arrays)
    return examples


def _compute_code_checksum() -> str:
    paths = sorted(Path(__file__).parent.parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


def _encode_examples(examples: Sequence[Example]) -> str:
    """Stores each distinct passage once."""
    passage_indices: dict[str, int] = {}
    rows = [
        (example_id, passage_indices.setdefault(passage, len(passage_indices)), *others)
        for example_id, passage, *others in map(_get_fields, examples)
    ]
    return json.dumps([list(passage_indices), rows])


def _decode_examples(text: str) -> list[Example]:
    passages, rows = json.loads(text)
    for row in rows:
        row[:] = [tuple(value) if isinstance(value, list) else value for value in row]
    return [Example(example_id, passages[index], *others) for example_id, index, *others in rows]
