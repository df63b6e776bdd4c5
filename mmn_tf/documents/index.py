"""A BM25 index of the passages in a set of files, and a cache that reuses it while the files are unchanged."""

import contextlib
import logging
import threading
import unicodedata
from collections.abc import Generator, Iterable, Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from mmn_tf.documents.discovery import FileListing, FileVersion, Paths, check_text_size, list_files
from mmn_tf.documents.document import Document
from mmn_tf.documents.extraction import read_documents
from mmn_tf.documents.printable import escape_unprintable
from mmn_tf.documents.segmentation import split_passages
from mmn_tf.errors import UserError
from mmn_tf.records.read_options import ReadOptions

BM25_K1, BM25_B = 0.9, 0.4  # Term-frequency saturation and length normalisation.

_log = logging.getLogger(__name__)


class Passage(NamedTuple):
    document: Document
    start: int
    end: int

    def mask_markup(self) -> str:
        """Returns the text that is indexed and that the model reads."""
        return self.document.mask_markup(self.start, self.end)


class DocumentIndex:
    """Retrieves passages by their stemmed words and those of their file's name. It is immutable."""

    def __init__(self, documents: Iterable[Document]) -> None:
        import bm25s

        logging.getLogger("bm25s").setLevel(logging.WARNING)  # It sets DEBUG on import.
        self.passages: list[Passage] = []

        def generate_texts() -> Iterable[str]:
            for document in documents:
                file_stem = PurePath(document.path).stem
                for passage in (Passage(document, *span) for span in split_passages(document.text)):
                    if any(map(str.isalnum, text := passage.mask_markup())):
                        self.passages.append(passage)
                        yield f"{file_stem} {text}"

        terms = _extract_terms(generate_texts())
        if not any(terms.ids):
            raise UserError("the paths contain no readable text, Markdown, HTML or PDF file with words to search")
        self._bm25 = bm25s.BM25(k1=BM25_K1, b=BM25_B)
        self._bm25.index(terms, show_progress=False)

    def retrieve_passages(self, question: str, count: int) -> list[tuple[Passage, float]]:
        """Returns the `count` best passages and their BM25 scores, which are 0 without a term of `question`."""
        term_ids = self._bm25.get_tokens_ids(sorted(filter(None, _extract_terms([question]).vocab)))
        scores = self._bm25.get_scores_from_ids(term_ids) if term_ids else np.zeros(len(self.passages))
        return [(self.passages[index], float(scores[index])) for index in np.argsort(-scores, kind="stable")[:count]]


class IndexCache:
    """Holds the most recent index. It is thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._key: tuple[FileListing, str] | None = None
        self._index: DocumentIndex | None = None

    def load_index(self, paths: Paths, encoding: str = "utf-8") -> DocumentIndex:
        """Returns the index of `paths`. Building one logs a warning for each skipped file.

        Raises:
            UserError: If a path does not exist, no file has text, or the files exceed a limit.
        """
        ReadOptions(encoding=encoding)  # Validates the name.
        listing = list_files(paths)
        with self._lock:
            if self._index is None or self._key != (listing, encoding):
                self._index = None  # Releases its memory before the next one is built.
                for warning in listing.warnings:
                    _log_skipped(warning)
                self._index, self._key = DocumentIndex(_read_files(listing.files, encoding)), (listing, encoding)
            return self._index


def _read_files(files: Sequence[FileVersion], encoding: str) -> list[Document]:
    documents, text_size = [], sum(file.known_text_size for file in files)
    for file in files:
        with contextlib.closing(_read_or_skip(file, encoding)) as file_documents:
            for document in file_documents:
                text_size += len(document.text) if document.page else 0
                check_text_size(text_size, file.path)
                documents.append(document)
    return documents


def _read_or_skip(file: FileVersion, encoding: str) -> Generator[Document]:
    try:
        yield from read_documents(file.path, encoding)
    except UserError as error:
        _log_skipped(str(error))


def _log_skipped(message: str) -> None:
    _log.warning("Skipped %s", escape_unprintable(message))


def _extract_terms(texts: Iterable[str]) -> Any:
    """Returns `ids`, the term ids of each text, and `vocab`, which maps a term to its id."""
    import bm25s
    import Stemmer

    return bm25s.tokenize(
        (unicodedata.normalize("NFKC", text) for text in texts),
        token_pattern=r"[^\W_]+",
        stopwords="en_plus",
        stemmer=Stemmer.Stemmer("english"),
        show_progress=False,
    )
