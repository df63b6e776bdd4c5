"""The list of files that an export wrote, so that a later export replaces only those."""

from pathlib import Path

from mmn_tf.errors import UserError
from mmn_tf.storage import files

_MANIFEST_NAME = "assets.extra/mmn_tf_files.json"


def write_manifest(directory: Path) -> None:
    files.write_json(directory / _MANIFEST_NAME, sorted({*_list_files(directory), _MANIFEST_NAME}))


def check_replaceable(directory: Path) -> None:
    """Raises UserError unless `directory` is missing, empty, or an export with no added files."""
    manifest = files.read_json(directory / _MANIFEST_NAME) if (directory / _MANIFEST_NAME).exists() else []
    exported_names = manifest if isinstance(manifest, list) else []
    is_other_file = directory.exists() and not directory.is_dir()
    if is_other_file or any(name not in exported_names for name in _list_files(directory)):
        raise UserError(f"{directory}: contains files that `mmn export` did not write; name a new or empty directory")


def _list_files(directory: Path) -> list[str]:
    return [path.relative_to(directory).as_posix() for path in directory.rglob("*") if not path.is_dir()]
