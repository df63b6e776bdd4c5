"""Opens a file, a compressed file or standard input, any number of times."""

import bz2
import functools
import gzip
import io
import lzma
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import IO, Any

from mmn_tf import limits
from mmn_tf.errors import UserError
from mmn_tf.storage import files

STANDARD_INPUT = Path("/dev/stdin")
DECOMPRESSORS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_MAGIC_SUFFIXES = {b"\x1f\x8b": ".txt.gz", b"PAR1": ".parquet", b"PK\x03\x04": ".xlsx"}


def parse_path(argument: str) -> Path:
    """Returns the path of a file argument, where `-` is standard input."""
    return STANDARD_INPUT if argument == "-" else Path(os.path.expanduser(argument))


@dataclass(frozen=True)
class InputFile:
    """A seekable input.

    Attributes:
        name: The name for error messages.
        path: A regular file with the content.
        suffix: The lowercase suffix of the format, after decompression.
        compression: A key of `DECOMPRESSORS`, or "".
        codec: The text encoding.
    """

    name: str
    path: Path
    suffix: str
    compression: str
    codec: str

    @classmethod
    def from_path(cls, path: Path, codec: str) -> InputFile:
        name, filename = str(path), PurePath(path.name.lower())
        if path == STANDARD_INPUT:
            name, path = "standard input", Path(_spool_standard_input(sys.stdin).name)
            with path.open("rb") as file:
                magic = file.read(4)
            filename = PurePath("input" + next((s for m, s in _MAGIC_SUFFIXES.items() if magic.startswith(m)), ".txt"))
        elif path.exists() and not path.is_file():
            raise UserError(f"{path}: is not a regular file; to read from a pipe, name standard input as -")
        if filename.suffix in DECOMPRESSORS:
            return cls(name, path, PurePath(filename.stem).suffix or ".txt", filename.suffix, codec)
        return cls(name, path, filename.suffix, "", codec)

    def open_binary(self) -> IO[bytes]:
        return DECOMPRESSORS.get(self.compression, open)(self.path, "rb")

    def open_text(self) -> IO[str]:
        """Opens the content as text, without translating line endings."""
        return io.TextIOWrapper(self.open_binary(), self.codec, newline="")

    def starts_with_json(self) -> bool:
        with self.open_text() as file:
            return bool(re.match(r"\s*(\{|\[\s*[{\]])", file.read(4096)))


def read_passage_file(path: Path, codec: str) -> str:
    """Returns the text of `--passage_file`, truncated where it is already too long to be valid."""
    with files.translate_read_errors(path):
        source = InputFile.from_path(path, codec)
        with files.translate_decode_errors(source.name, codec), source.open_text() as file:
            text = file.read(limits.MAX_TEXT_CHARACTERS + 1)
    if "\0" in text:
        raise UserError(f"{source.name}: contains NUL characters; --passage_file takes plain text in --encoding")
    return text


@functools.lru_cache(maxsize=1)
def _spool_standard_input(stream: Any) -> Any:
    """Copies `stream` to a private temporary file, which is deleted when the process exits."""
    if stream is None or stream.isatty():
        raise UserError("standard input: is not redirected; pipe the data in, or name a file")
    file = tempfile.NamedTemporaryFile(prefix="mmn-stdin-")  # noqa: SIM115 (the cache owns it)
    shutil.copyfileobj(stream.buffer, file)
    file.flush()
    return file
