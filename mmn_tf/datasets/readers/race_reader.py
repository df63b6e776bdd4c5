"""RACE's layout, `{train,dev,test}/{middle,high}/*.txt` or any part of it, in a directory or an archive.

Archives are read without extraction, so they cannot write anywhere.
"""

import tarfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath

from mmn_tf.datasets.readers.json_reader import flatten_records, parse_json
from mmn_tf.errors import UserError
from mmn_tf.example import Record
from mmn_tf.storage import files

SPLITS = ("train", "dev", "test")
ARTICLE_SUFFIXES = (".txt", ".json")
_MAX_ARTICLE_BYTES = 2**24


def is_race_source(path: Path) -> bool:
    """Whether `path` is a directory or an archive, as opposed to a single, possibly compressed, file."""
    name = path.name.lower()
    if path.is_dir() or name.endswith((".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")):
        return True
    return name.endswith((".gz", ".bz2", ".xz")) and path.is_file() and _starts_with_tar_member(path)


def read_race_records(path: Path, codec: str, split: str = "", default_split: str = "") -> Iterator[Record]:
    """Reads `split`. Without one, reads `default_split` if `path` has several splits, and otherwise everything."""

    def select_articles(names: list[str]) -> list[str]:
        articles = [name for name in names if _is_article(PurePath(name))]
        if not articles:
            raise UserError(f"{path}: contains no .txt or .json article; name a file of any other format directly")
        splits = [known for known in SPLITS if any(known in PurePath(name).parts for name in articles)]
        if len(splits) > 1 and not (split or default_split):
            raise UserError(f"{path}: contains {', '.join(splits)}; name one, as in {path}:{splits[-1]}")
        selected_split = split or (default_split if len(splits) > 1 else "")
        return [name for name in articles if not selected_split or selected_split in PurePath(name).parts]

    for name, content in _read_members(path, select_articles):
        if len(content) > _MAX_ARTICLE_BYTES:
            raise UserError(f"{path / name}: exceeds the maximum article size of {_MAX_ARTICLE_BYTES // 2**20} MB")
        with files.translate_decode_errors(str(path / name), codec):
            text = content.decode(codec)
        yield from flatten_records(str(path / name), parse_json(text))


def _starts_with_tar_member(path: Path) -> bool:
    try:
        return tarfile.is_tarfile(path)
    except EOFError:
        return False


def _is_article(name: PurePath) -> bool:
    is_hidden = any(part.startswith((".", "__MACOSX")) and part != ".." for part in name.parts)
    return name.suffix.lower() in ARTICLE_SUFFIXES and not is_hidden and name.stem.lower() not in ("readme", "license")


def _read_members(path: Path, select_names: Callable[[list[str]], list[str]]) -> Iterator[tuple[str, bytes]]:
    if path.is_dir():
        for name in select_names(sorted(str(file.relative_to(path)) for file in path.rglob("*.*"))):
            with (path / name).open("rb") as file:
                yield name, file.read(_MAX_ARTICLE_BYTES + 1)
    elif path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as zip_file:
            for name in select_names(sorted(zip_file.namelist())):
                yield name, zip_file.open(name).read(_MAX_ARTICLE_BYTES + 1)
    else:
        with tarfile.open(path) as tar_file:  # In archive order, since a compressed tar cannot seek.
            members = {member.name: member for member in tar_file if member.isfile()}
            _check_tar_end(tar_file)
            for name in select_names(list(members)):
                if stream := tar_file.extractfile(members[name]):
                    yield name, stream.read(_MAX_ARTICLE_BYTES + 1)


def _check_tar_end(tar_file: tarfile.TarFile) -> None:
    """`tarfile` stops silently at a truncated or corrupt header, so check for the end-of-archive block."""
    assert tar_file.fileobj
    tar_file.fileobj.seek(tar_file.offset)
    if tar_file.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
        raise tarfile.ReadError(f"no end-of-archive block at byte {tar_file.offset}")
    tar_file.fileobj.read(_MAX_ARTICLE_BYTES)  # A decompressor verifies its checksum at the end of the stream.
