"""Vectors in GloVe's text format: a word and its numbers on each line. The word may contain spaces."""

import array
import io
import itertools
import statistics
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
from tqdm import tqdm

from mmn_tf.errors import UserError
from mmn_tf.storage import files
from mmn_tf.vectors.word_vectors import WordVectors


def read_glove(path: Path) -> WordVectors:
    """Reads a text file, or a zip file that contains one (of several, the 300-dimensional one)."""
    with files.translate_read_errors(path), io.TextIOWrapper(_open_text_file(path), "utf-8-sig", newline="\n") as file:
        lines = ((number, line.rstrip().replace("\t", " ")) for number, line in enumerate(file, 1) if line.strip())
        return _parse_lines(path, lines)


def _open_text_file(path: Path) -> IO[bytes]:
    if path.suffix.lower() != ".zip":
        return path.open("rb")
    archive = zipfile.ZipFile(path)
    names = [name for name in archive.namelist() if name.endswith((".txt", ".vec")) and "__MACOSX" not in name]
    candidates = names if len(names) == 1 else [name for name in names if "300d" in name]
    if len(candidates) != 1:
        raise UserError(f"{path}: contains {len(names)} text files; unpack it and name the one with the vectors")
    return archive.open(candidates[0])


def _parse_lines(path: Path, lines: Iterator[tuple[int, str]]) -> WordVectors:
    head = list(itertools.islice(lines, 100))
    if len(head) > 1 and head[0][1].count(" ") == 1 and head[0][1].replace(" ", "").isdigit():
        del head[0]  # word2vec's header: the number of words and their dimension.
    embedding_dim = statistics.mode(line.count(" ") for _, line in head) if head else 0
    if not embedding_dim:
        raise UserError(f"{path}: contains no vectors; each line must be a word followed by its numbers")
    rows: dict[str, int] = {}
    numbers = array.array("f")
    for number, line in tqdm(itertools.chain(head, lines), desc=path.name, unit=" words", delay=2):
        word, *values = line.rsplit(" ", embedding_dim)
        try:
            vector = np.array(values, np.float32)
        except ValueError:
            vector = np.empty(0, np.float32)
        if len(vector) != embedding_dim or not np.isfinite(vector).all():
            raise UserError(f"{path}: line {number}: is not a word followed by {embedding_dim} finite numbers")
        if word not in rows:
            rows[word] = len(rows)
            numbers.frombytes(vector.tobytes())
    return WordVectors(
        list(rows), np.arange(len(rows), dtype=np.int32), np.frombuffer(numbers, np.float32).reshape(-1, embedding_dim)
    )
