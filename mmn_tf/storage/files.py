"""The data directory, file reads with one-line errors, and atomic writes."""

import contextlib
import gzip
import hashlib
import json
import lzma
import os
import re
import secrets
import shutil
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from mmn_tf.errors import UserError

type Arrays = dict[str, np.ndarray]

_CORRUPT_FILE_ERRORS = (zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, lzma.LZMAError, zlib.error, EOFError)
# zipfile reports these only as a RuntimeError or its subclass NotImplementedError.
_UNSUPPORTED_ZIP_MESSAGE = re.compile(
    "is encrypted|strong encryption|compression (method|type)|zip file version|patched data"
)


def get_data_directory() -> Path:
    return Path(os.environ.get("MMN_DATA_DIR") or "~/.cache/mmn_tf").expanduser()


@contextlib.contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Translates the errors of reading `path` into a UserError that names it."""
    try:
        yield
    except UnicodeDecodeError as error:
        raise UserError(f"{path}: is not UTF-8 text; save it as UTF-8") from error
    except json.JSONDecodeError as error:
        raise UserError(f"{path}: line {error.lineno}: is not valid JSON ({error.msg})") from error
    except _CORRUPT_FILE_ERRORS as error:
        detail = str(error).partition("\n")[0].removesuffix(":")
        raise UserError(f"{path}: is corrupt or truncated ({detail})") from error
    except RecursionError as error:
        raise UserError(f"{path}: is nested too deeply") from error
    except RuntimeError as error:
        if not (match := _UNSUPPORTED_ZIP_MESSAGE.search(str(error))):
            raise
        problem = "is encrypted" if "encrypt" in match[0] else "uses an unsupported zip feature, such as Deflate64"
        raise UserError(f"{path}: {problem}; extract it with another program and name the extracted files") from error
    except MemoryError as error:
        raise UserError(f"{path}: has a line or a document that exceeds the available memory") from error
    except OSError as error:
        raise UserError(f"{path}: cannot be read ({error.strerror or error})") from error


@contextlib.contextmanager
def translate_decode_errors(name: str, codec: str) -> Iterator[None]:
    """Translates a decoding error in a file that `--encoding` applies to."""
    try:
        yield
    except UnicodeError as error:
        raise UserError(
            f"{name}: is not {codec.removesuffix('-sig').upper()} text; name its encoding, as in --encoding=cp1252 or "
            "--encoding=utf-16, or save it as UTF-8 (in Excel, 'CSV UTF-8')"
        ) from error


def compute_file_version(*paths: Path) -> str:
    """Returns a cache key that changes when a file in `paths`, or below one, is added, moved, resized or modified."""
    names = []
    for path in map(Path.resolve, paths):
        nested_names = (os.path.join(root, name) for root, _, file_names in os.walk(path) for name in file_names)
        names += sorted(nested_names) if path.is_dir() else [str(path)]
    statuses = zip(names, map(os.stat, names), strict=True)
    versions = [f"{name} {status.st_size} {status.st_mtime_ns}" for name, status in statuses]
    return hashlib.sha256(os.fsencode("\n".join(versions))).hexdigest()


def read_json(path: Path) -> Any:
    def parse_int(digits: str) -> int:
        if len(digits) > sys.float_info.max_10_exp:
            raise UserError(f"{path}: has a number with {len(digits):,} digits, outside the range of float64")
        return int(digits)

    with translate_read_errors(path):
        return json.loads(path.read_text("utf-8-sig"), parse_int=parse_int)


def read_arrays(path: Path) -> Arrays:
    """Reads an .npz file, which contains only numbers and has a checksum for each array."""
    with translate_read_errors(path), zipfile.ZipFile(path) as archive:
        try:
            return {
                name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name), allow_pickle=False)
                for name in archive.namelist()
            }
        except ValueError as error:
            raise UserError(f"{path}: is corrupt ({error})") from error


@contextlib.contextmanager
def create_temporary_path(path: Path) -> Iterator[Path]:
    """Yields an unused path in the directory of `path`, and deletes it on exit if it still exists."""
    temporary_path = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield temporary_path
    except OSError as error:
        raise UserError(f"{path}: cannot be written ({error.strerror or error})") from error
    finally:
        if temporary_path.is_dir():
            shutil.rmtree(temporary_path)
        elif temporary_path.exists():
            temporary_path.unlink()


@contextlib.contextmanager
def open_atomic(path: Path) -> Iterator[IO[bytes]]:
    """Yields a binary file that atomically replaces `path` once it is on disk, and has the same permissions."""
    with create_temporary_path(path) as temporary_path:
        with temporary_path.open("wb") as file:
            with contextlib.suppress(FileNotFoundError):  # Before any content is written, which may be private.
                shutil.copymode(path, temporary_path)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)


def write_json(path: Path, value: Any, indent: int | None = 2) -> None:
    with open_atomic(path) as file:
        file.write(json.dumps(value, indent=indent).encode() + b"\n")


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    with open_atomic(path) as file:
        np.savez(file, **arrays)


def encode_text(text: str) -> np.ndarray:
    """Returns `text` as an array that an .npz file stores without a pickle."""
    return np.frombuffer(text.encode(), np.uint8)


def decode_text(array: np.ndarray) -> str:
    return array.tobytes().decode()
