"""Checks that writing a path cannot modify an input or a run directory's own files."""

import contextlib
import importlib.util
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from mmn_tf.datasets.data_argument import get_source_path
from mmn_tf.datasets.readers.race_reader import ARTICLE_SUFFIXES
from mmn_tf.errors import UserError
from mmn_tf.runs import Run
from mmn_tf.storage import files
from mmn_tf.vectors import spacy_vectors

_RUN_ENTRIES = (
    "run.json",
    "weights.npz",
    "differences.npz",
    "result.json",
    "teacher.npz",
    "checkpoints",
    "tensorboard",
    ".mmn.lock",
)
_DATA_DIRECTORY_ENTRIES = ("RACE", "squad", "squad2", "examples", "tfds", "tokens", "vectors", spacy_vectors.RELEASE)

type NamedPath = tuple[str, Path]  # A description for the error message, and the path.


def validate_output_path(
    flag_name: str,
    value: str | os.PathLike[str],
    runs: Iterable[Run],
    inputs: Iterable[NamedPath] = (),
    *,
    is_directory: bool = False,
) -> Path:
    """Returns the resolved path of an output. Call it before any work is done.

    Args:
        flag_name: The output's flag or argument, such as "output".
        value: Its value.
        runs: The models that will be loaded.
        inputs: The other paths that will be read.
        is_directory: Whether the output is a directory rather than a file.

    Raises:
        UserError: If writing the path would modify anything that is read, or any run directory's own files.
    """
    output = Path(os.path.expanduser(value))
    label, resolved_output = f"--{flag_name}={value}", Path(os.path.realpath(output))
    if not is_directory and os.path.exists(output) and not output.is_file():
        raise UserError(f"{label} is not a regular file; name a file to write")
    for path in (output.parent.resolve() / output.name, resolved_output):
        _check_not_run_file(label, path, is_directory)
    check_not_input(label, resolved_output, [*inputs, *_list_model_inputs(runs)])
    return resolved_output


def list_data_inputs(flag_name: str, data: str | os.PathLike[str]) -> list[NamedPath]:
    """Returns the file or directory that `data` is read from, if any."""
    path = get_source_path(os.fspath(data))
    return [(f"--{flag_name}", path)] if path else []


def _list_model_inputs(runs: Iterable[Run]) -> Iterator[NamedPath]:
    """Yields the files and directories that loading `runs` may read."""
    for run in runs:
        yield from ((f"a file of the run {run.directory}", run.directory / name) for name in _RUN_ENTRIES)
        if run.config.model.encoder:
            yield "the model's base encoder", Path(run.config.model.encoder)
            continue
        is_default = run.config.vectors == spacy_vectors.PACKAGE
        for path in _list_installed_vectors() if is_default else [Path(run.config.vectors).expanduser()]:
            yield "the model's word vectors", path
    yield from (
        ("an entry of the data directory", files.get_data_directory() / name) for name in _DATA_DIRECTORY_ENTRIES
    )


def check_not_input(label: str, output: Path, inputs: Iterable[NamedPath]) -> None:
    """Raises UserError if `output` is, contains or is inside one of `inputs`, by name, symbolic link or hard link."""
    for description, path in inputs:
        if not os.path.exists(path):
            continue
        if _is_same_file(output, path):
            raise UserError(f"{label} is the same file as {description}; name another output")
        if path.resolve().is_relative_to(output):
            raise UserError(f"{label} contains {description}; name another output")
        if path.is_dir() and _would_modify_directory(output, path):
            raise UserError(f"{label} is inside {path}, which is {description}; name an output outside it")


def _check_not_run_file(label: str, output: Path, is_directory: bool) -> None:
    """Raises UserError if `output` is reserved in any run directory, loaded or not, even if not yet written."""
    reserved_names = _RUN_ENTRIES if is_directory else (*_RUN_ENTRIES, "saved_model")
    for path in (output, *output.parents):
        if path.name.casefold() in reserved_names and Run.exists(path.parent):
            raise UserError(f"{label} would overwrite {path.name} of the run {path.parent}; name another output")


def _would_modify_directory(output: Path, directory: Path) -> bool:
    is_inside = any(_is_same_file(parent, directory) for parent in output.parents)
    if not output.is_file():  # A new article would become part of the input.
        return is_inside and output.suffix.lower() in ARTICLE_SUFFIXES
    return is_inside or any(_is_same_file(output, entry) for entry in directory.rglob("*"))


def _is_same_file(first: Path, second: Path) -> bool:
    with contextlib.suppress(OSError):
        return first.samefile(second)
    return False


def _list_installed_vectors() -> list[Path]:
    package = importlib.util.find_spec(spacy_vectors.PACKAGE)
    return [Path(package.origin).parent] if package and package.origin else []
