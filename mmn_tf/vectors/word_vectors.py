"""A table of frozen word vectors."""

import functools
import hashlib
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class WordVectors:
    """`table[rows[i]]` is the vector of `words[i]`. Several words may share a row."""

    words: list[str]
    rows: np.ndarray
    table: np.ndarray
    cached_checksum: str | None = None

    @property
    def embedding_dim(self) -> int:
        return self.table.shape[1]

    @functools.cached_property
    def rows_by_word(self) -> dict[str, int]:
        return dict(zip(self.words, self.rows.tolist(), strict=True))

    @functools.cached_property
    def checksum(self) -> str:
        """Identifies the table that a run's weights were trained with."""
        if self.cached_checksum:
            return self.cached_checksum
        digest = hashlib.sha256("\n".join(self.words).encode())
        digest.update(np.ascontiguousarray(self.rows, "<i4").data)
        digest.update(np.ascontiguousarray(self.table, "<f4").data)
        return digest.hexdigest()
