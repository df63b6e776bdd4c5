"""The vector table of spaCy's large English model."""

import contextlib
import importlib.util
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from filelock import FileLock

from mmn_tf.errors import UserError
from mmn_tf.storage import files
from mmn_tf.vectors.word_vectors import WordVectors

PACKAGE = "en_core_web_lg"
RELEASE = f"{PACKAGE}-3.8.0"  # Other versions hold other vectors.
URL = f"https://github.com/explosion/spacy-models/releases/download/{RELEASE}/{RELEASE}-py3-none-any.whl"
SHA256 = "293e9547a655b25499198ab15a525b05b9407a75f10255e405e8c3854329ab63"


def read_spacy_vectors(model: Path) -> WordVectors:
    """Reads the table from a spaCy model's directory, memory-mapped. Its words and checksum are cached."""
    vocab = model / "vocab"
    with _translate_format_errors(vocab):
        version = files.compute_file_version(*(vocab / name for name in ("vectors", "key2row", "strings.json")))
        table = np.load(vocab / "vectors", mmap_mode="r")
    cache_path = files.get_data_directory() / "vectors" / f"words-{version}.npz"
    with contextlib.suppress(UserError, KeyError):  # A missing or corrupt cache is rebuilt.
        arrays = files.read_arrays(cache_path)
        words, checksum = json.loads(files.decode_text(arrays["words"])), files.decode_text(arrays["checksum"])
        return WordVectors(words, arrays["rows"], table, checksum)
    rows_by_word = _read_rows(vocab)
    vectors = WordVectors(list(rows_by_word), np.fromiter(rows_by_word.values(), np.int32), table)
    texts = {"words": files.encode_text(json.dumps(vectors.words)), "checksum": files.encode_text(vectors.checksum)}
    with contextlib.suppress(UserError):  # The data directory may be read-only.
        files.write_arrays(cache_path, texts | {"rows": vectors.rows})
    return vectors


def _read_rows(vocab: Path) -> dict[str, int]:
    """Returns the table row of each word that has one. `Vocab.from_disk` is slower."""
    import srsly
    from spacy.strings import get_string_id

    with _translate_format_errors(vocab):
        rows = srsly.msgpack_loads((vocab / "key2row").read_bytes())
    candidate_rows = {word: rows.get(get_string_id(word)) for word in files.read_json(vocab / "strings.json")}
    return {word: row for word, row in candidate_rows.items() if row is not None}


@contextlib.contextmanager
def _translate_format_errors(vocab: Path) -> Iterator[None]:
    with files.translate_read_errors(vocab):
        try:
            yield
        except ValueError as error:
            hint = f"delete {vocab.parent} and run again"
            raise UserError(f"{vocab}: is corrupt or truncated ({error}); {hint}") from error


def find_default_model() -> Path:
    """Returns the model's directory: in the data directory, in the installed package, or else downloaded."""
    model_directory = files.get_data_directory() / RELEASE
    package = importlib.util.find_spec(PACKAGE)
    installed = [Path(package.origin).parent / RELEASE] if package and package.origin else []
    for directory in (model_directory, *installed):
        if directory.is_dir():
            return directory
    with (
        files.create_temporary_path(model_directory) as temporary_path,
        FileLock(model_directory.with_name(f".{RELEASE}.lock")),
    ):
        if not model_directory.is_dir():
            from mmn_tf.storage.download import download_archive  # pooch is slow to import.

            try:
                download_archive(URL, SHA256, temporary_path)
            except UserError as error:
                hint = f"unzip that file and put its directory {PACKAGE}/{RELEASE} at {model_directory}"
                raise UserError(f"the word vectors are missing: {error}; {hint}") from error
            (temporary_path / PACKAGE / RELEASE).rename(model_directory)
    return model_directory
