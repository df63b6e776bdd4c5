"""Loads the table that `--vectors` names. A text file is parsed once and cached in the data directory."""

import contextlib
from pathlib import Path

import numpy as np

from mmn_tf.datasets import synthetic
from mmn_tf.errors import UserError
from mmn_tf.storage import files
from mmn_tf.vectors import spacy_vectors
from mmn_tf.vectors.glove import read_glove
from mmn_tf.vectors.word_vectors import WordVectors

DEFAULT_VECTORS, SAMPLE_VECTORS = spacy_vectors.PACKAGE, "sample"


def load_vectors(source: str) -> WordVectors:
    """`source` is `en_core_web_lg`, `sample`, a spaCy model's directory, or a GloVe text or zip file."""
    if source == SAMPLE_VECTORS:
        words = synthetic.list_vocabulary()
        table = np.random.RandomState(0).normal(0, 0.5, (len(words), 32)).astype(np.float32)
        return WordVectors(words, np.arange(len(words), dtype=np.int32), table)
    path = spacy_vectors.find_default_model() if source == DEFAULT_VECTORS else Path(source)
    if path.is_dir():
        return spacy_vectors.read_spacy_vectors(path)
    with files.translate_read_errors(path):
        pointer = files.get_data_directory() / "vectors" / f"{files.compute_file_version(path)}.json"
    with contextlib.suppress(UserError):  # A missing or corrupt cache is rebuilt.
        return _read_cache(files.read_json(pointer))
    vectors = read_glove(path)
    encoded_words = files.encode_text("\n".join(vectors.words))
    files.write_arrays(
        _get_cache_path(vectors.checksum), {"words": encoded_words, "rows": vectors.rows, "table": vectors.table}
    )
    files.write_json(pointer, vectors.checksum)
    return vectors


def find_vectors(source: str, checksum: str) -> WordVectors:
    """Returns the table with `checksum`, from the cache if `source` has since moved or changed."""
    with contextlib.suppress(UserError):
        return _read_cache(checksum)
    if source not in (DEFAULT_VECTORS, SAMPLE_VECTORS) and not Path(source).exists():
        hint = f"restore that file, or copy {_get_cache_path(checksum)} from the machine that trained the model"
        raise UserError(f"--vectors={source}: does not exist, and the model needs it; {hint}")
    vectors = load_vectors(source)
    if vectors.checksum != checksum:
        raise UserError(
            f"--vectors={source}: checksum {vectors.checksum} does not match vectors_checksum {checksum} in run.json"
        )
    return vectors


def _get_cache_path(checksum: str) -> Path:
    return files.get_data_directory() / "vectors" / f"{checksum}.npz"


def _read_cache(checksum: str) -> WordVectors:
    arrays = files.read_arrays(_get_cache_path(checksum))
    return WordVectors(files.decode_text(arrays["words"]).split("\n"), arrays["rows"], arrays["table"], checksum)
