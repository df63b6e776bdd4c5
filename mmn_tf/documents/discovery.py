"""Lists the files under the paths of a search, without reading them."""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from mmn_tf import limits
from mmn_tf.documents.extraction import HTML_SUFFIXES, MARKDOWN_SUFFIXES, PDF_SUFFIX
from mmn_tf.documents.printable import escape_unprintable
from mmn_tf.errors import UserError

type Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_DOCUMENT_SUFFIXES = (".txt", ".text", ".rst", *MARKDOWN_SUFFIXES, *HTML_SUFFIXES, PDF_SUFFIX)
# No suffix, a version number as in "Apache-2.0", or a conventional name as in "LICENSE.MIT".
_TEXT_FILE_NAME = re.compile(r"[^.]+(\.\d+)*|(?:README|LICEN[CS]E|COPYING|NOTICE)\b.*", re.DOTALL)
_MAX_LISTED_NAMES = 10


class FileVersion(NamedTuple):
    """A regular file. A write, a replacement or a change of permissions changes at least one field."""

    path: Path
    size: int
    identity: tuple[int, int]  # The device and the inode.
    timestamps: tuple[int, int]  # Of the last modification and the last status change, in nanoseconds.

    @property
    def known_text_size(self) -> int:
        """The size of a PDF is mostly fonts and images, so its text is counted when it is extracted."""
        return 0 if self.path.suffix.lower() == PDF_SUFFIX else self.size


class FileListing(NamedTuple):
    files: list[FileVersion]
    warnings: list[str]  # Each names skipped files and the cause.


def list_files(paths: Paths) -> FileListing:
    """Returns each named file, and the documents in each directory, once. Hidden directory entries are ignored.

    Raises:
        UserError: If a path does not exist, or as soon as the files exceed a limit.
    """
    versions: dict[tuple[int, int], FileVersion] = {}
    warnings: list[str] = []
    unsupported_paths: list[Path] = []
    text_size = 0
    for file_count, (path, is_supported) in enumerate(_walk_paths(_parse_paths(paths), warnings), 1):
        if file_count > limits.MAX_DOCUMENT_FILES:
            raise UserError(f"the paths exceed the limit of {limits.MAX_DOCUMENT_FILES:,} files; name fewer of them")
        if not is_supported:
            unsupported_paths.append(path)
        elif (version := _read_file_version(path, warnings)) and version.identity not in versions:
            versions[version.identity] = version
            text_size += version.known_text_size
            check_text_size(text_size, path)
    if unsupported_paths:
        names = ", ".join(map(str, unsupported_paths[:_MAX_LISTED_NAMES]))
        unlisted_count = len(unsupported_paths) - _MAX_LISTED_NAMES
        ending = f" and {unlisted_count:,} more" if unlisted_count > 0 else ""
        warnings.append(f"{names}{ending}: not named as text, Markdown, HTML or PDF")
    return FileListing(list(versions.values()), warnings)


def check_text_size(text_size: int, last_path: Path) -> None:
    if text_size > limits.MAX_DOCUMENT_BYTES:
        raise UserError(
            f"{escape_unprintable(str(last_path))}: with this file, the documents exceed the limit of "
            f"{limits.MAX_DOCUMENT_BYTES / 1e6:,.0f} MB of text; name fewer or smaller files"
        )


def _parse_paths(paths: Paths) -> list[Path]:
    is_single = isinstance(paths, str | os.PathLike) or not isinstance(paths, Iterable)
    parsed_paths = []
    for path in [paths] if is_single else paths:  # type: ignore[union-attr]
        if not isinstance(path, str | os.PathLike):
            raise UserError(f"paths must be a path or a list of paths; received {type(path).__name__}")
        if not os.path.exists(expanded_path := os.path.expanduser(path)):
            raise UserError(f"{os.fspath(path)!r}: no such file or directory")
        parsed_paths.append(Path(expanded_path))
    if not parsed_paths:
        raise UserError("paths is empty; name at least one file or directory")
    return parsed_paths


def _walk_paths(paths: list[Path], warnings: list[str]) -> Iterator[tuple[Path, bool]]:
    """Yields each file in sorted order, and whether to read it. Links to directories below `paths` are skipped."""

    def report_error(error: OSError) -> None:
        warnings.append(f"{error.filename}: cannot be read ({error.strerror})")

    for path in paths:
        if not path.is_dir():
            yield path, True
            continue
        for directory, directory_names, file_names in path.walk(on_error=report_error):
            directory_names[:] = sorted(name for name in directory_names if not name.startswith("."))
            for name in sorted(name for name in file_names if not name.startswith(".")):
                yield (
                    directory / name,
                    name.lower().endswith(_DOCUMENT_SUFFIXES) or bool(_TEXT_FILE_NAME.fullmatch(name)),
                )


def _read_file_version(path: Path, warnings: list[str]) -> FileVersion | None:
    try:
        status = path.stat()
    except OSError as error:
        warnings.append(f"{path}: cannot be read ({error.strerror})")
        return None
    if not stat.S_ISREG(status.st_mode):
        warnings.append(f"{path}: is {'a link to a directory' if path.is_dir() else 'not a regular file'}")
        return None
    return FileVersion(path, status.st_size, (status.st_dev, status.st_ino), (status.st_mtime_ns, status.st_ctime_ns))
