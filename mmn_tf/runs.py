"""The format of a run directory, and the lookup of models. A pretrained model is a run directory inside the package.

    run.json          format version, config, answer length bound, calibration, checksums, library versions
    weights.npz       the trainable weights with the best dev score, by name
    differences.npz   in a pretrained model, its encoder's weights, as differences from the base
    result.json       the dev scores so far
    checkpoints/      everything needed to resume
    teacher.npz       the cached outputs of `--teacher`
    tensorboard/

Nothing in it is code or a pickle.
"""

import dataclasses
import importlib.metadata
import os
import platform
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mmn_tf import limits
from mmn_tf.config import DEFAULT_DECODER, PAPER_DECODER, SPAN, RunConfig, check_type
from mmn_tf.errors import UserError
from mmn_tf.storage import files
from mmn_tf.tasks.calibration import Calibration

FORMAT = 2  # Format 2 adds `can_abstain`. Other runs are still written in format 1.
PRETRAINED_DIRECTORY = Path(__file__).parent / "pretrained"
_LIBRARIES = ("mmn_tf", "tensorflow", "keras", "spacy", "numpy")


@dataclass(frozen=True)
class Run:
    """A run directory and the contents of its run.json.

    Attributes:
        config: The settings for prediction, fine-tuning and resuming. A stored "joint" decoder applies to the run's
            own dev scores only, since it can return a whole document as one answer; here it is reset to the default.
        dev_decoder: The decoder of a span model's dev scores, as stored. None if run.json has not been written.
        max_answer_tokens: The bound of the "bounded" decoder. None if run.json has none.
        can_abstain: Whether the model was trained with a "no answer" class.
        calibration: None if run.json has none.
        force_answer: Whether prediction returns the best span instead of abstaining. It is not stored.
    """

    directory: Path
    config: RunConfig
    vectors_checksum: str
    data_checksum: str
    dev_decoder: str | None = None
    max_answer_tokens: int | None = None
    can_abstain: bool = False
    calibration: Calibration | None = None
    force_answer: bool = False

    @classmethod
    def find(cls, model_name_or_path: str | os.PathLike[str]) -> Run:
        """Opens a run directory, or the pretrained model of that name."""
        run_directory = _find_run_directory(model_name_or_path)
        path = run_directory / "run.json"
        record = files.read_json(path)
        try:
            return cls._from_record(run_directory, record)
        except (KeyError, TypeError, ValueError) as error:
            message = error if isinstance(error, UserError) else f"it is corrupt ({error!r})"
            raise UserError(f"{path}: cannot be opened: {' '.join(str(message).splitlines())}") from error

    @classmethod
    def _from_record(cls, run_directory: Path, record: Any) -> Run:
        check_type("the top-level value", record, dict)
        check_type("format", record["format"], int)
        if not 1 <= record["format"] <= FORMAT:
            raise UserError(f"it has format {record['format']} and this version reads up to {FORMAT}; upgrade mmn_tf")
        for name, expected_type in (("config", dict), ("vectors_checksum", str), ("data_checksum", str)):
            check_type(name, record[name], expected_type)
        max_answer_tokens = record.get("max_answer_tokens")
        _check_max_answer_tokens(max_answer_tokens)
        config = RunConfig.from_flags(_migrate_config(record["config"]))
        dev_decoder = config.flags().get("decoder")
        if dev_decoder == PAPER_DECODER:
            config = dataclasses.replace(_replace_decoder(config, DEFAULT_DECODER), unset_names=("decoder",))
        checksums = record["vectors_checksum"], record["data_checksum"]
        can_abstain = record["format"] > 1 and record["can_abstain"]
        check_type("can_abstain", can_abstain, bool)
        if can_abstain and config.model.task != SPAN:
            raise UserError(f"can_abstain must be false for --model={config.model.name}")
        check_type("calibration", record.get("calibration", {}), dict)
        calibration = Calibration(**record["calibration"]) if "calibration" in record else None
        return cls(run_directory, config, *checksums, dev_decoder, max_answer_tokens, can_abstain, calibration)

    @staticmethod
    def exists(directory: Path) -> bool:
        return (directory / "run.json").exists()

    @property
    def decoder(self) -> str | None:
        """The decoder for prediction, or None if the model has none."""
        return getattr(self.config.model, "decoder", None)

    def get_stored_flags(self) -> dict[str, Any]:
        """Returns the flags that reproduce the run, as run.json stores them."""
        return (_replace_decoder(self.config, self.dev_decoder) if self.dev_decoder else self.config).flags()

    def save(self) -> None:
        versions = {"python": platform.python_version()} | {
            name: importlib.metadata.version(name) for name in _LIBRARIES
        }
        record = {
            "format": FORMAT if self.can_abstain else 1,
            "config": self.get_stored_flags(),
            **({"max_answer_tokens": self.max_answer_tokens} if self.max_answer_tokens else {}),
            **({"can_abstain": True} if self.can_abstain else {}),
            **({"calibration": dataclasses.asdict(self.calibration)} if self.calibration else {}),
            "vectors_checksum": self.vectors_checksum,
            "data_checksum": self.data_checksum,
            "versions": versions,
        }
        files.write_json(self.directory / "run.json", record)

    @property
    def weights_path(self) -> Path:
        return self.directory / "weights.npz"

    @property
    def differences_path(self) -> Path:
        return self.directory / "differences.npz"

    @property
    def result_path(self) -> Path:
        return self.directory / "result.json"

    def read_weights(self) -> files.Arrays:
        """Returns the arrays of weights.npz. Raises UserError unless every value is a finite float32."""
        if not self.weights_path.exists():
            raise UserError(f"{self.directory}: has no weights yet; they are written with the first checkpoint")
        weights = files.read_arrays(self.weights_path)
        for name, array in weights.items():
            if array.dtype.kind != "f":
                raise UserError(f"{self.weights_path}: weight {name!r} has dtype {array.dtype}; expected float32")
            if not (np.abs(array) <= np.finfo(np.float32).max).all():
                raise UserError(f"{self.weights_path}: weight {name!r} contains NaN or infinity")
        return weights


def find_runs(
    models: Sequence[str | os.PathLike[str]],
    decoder: str | None = None,
    max_answer_tokens: int | None = None,
    force_answer: bool = False,
) -> list[Run]:
    """Opens the members of an ensemble, which must share a task. The other arguments override the stored values."""
    if not models:
        raise UserError("name a model: a run directory, or a pretrained model such as mmn-race or mpcm-squad")
    check_type("force_answer", force_answer, bool)
    runs = [dataclasses.replace(Run.find(model), force_answer=force_answer) for model in models]
    if len({run.config.model.task for run in runs}) > 1:
        raise UserError(f"{', '.join(map(str, models))}: an ensemble cannot mix multiple-choice and span models")
    if decoder is not None:
        runs = [dataclasses.replace(run, config=_replace_decoder(run.config, decoder)) for run in runs]
    if max_answer_tokens is not None:
        _check_max_answer_tokens(max_answer_tokens)
        if runs[0].decoder != DEFAULT_DECODER:
            raise UserError(f"max_answer_tokens applies only to a span model with decoder={DEFAULT_DECODER!r}")
        runs = [dataclasses.replace(run, max_answer_tokens=max_answer_tokens) for run in runs]
    return runs


def _find_run_directory(model_name_or_path: str | os.PathLike[str]) -> Path:
    """A path object is a local path first. A string that names both a local run and a pretrained model is rejected."""
    pretrained_directories = {directory.name: directory for directory in sorted(PRETRAINED_DIRECTORY.glob("*/"))}
    local_directory = Path(model_name_or_path).expanduser()
    pretrained_directory = pretrained_directories.get(str(model_name_or_path))
    if not Run.exists(local_directory):
        if pretrained_directory is None:
            names = ", ".join(pretrained_directories)
            raise UserError(f"{model_name_or_path}: is neither a run directory nor a pretrained model ({names})")
        return pretrained_directory
    if (
        isinstance(model_name_or_path, str)
        and pretrained_directory
        and not pretrained_directory.samefile(local_directory)
    ):
        raise UserError(
            f"{model_name_or_path}: names both a local run directory and a pretrained model; "
            f"use ./{model_name_or_path} for the local run, or {pretrained_directory} for the pretrained model"
        )
    return local_directory


def _migrate_config(stored: dict[str, Any]) -> dict[str, Any]:
    """Drops `module_loss`, a removed training setting that no prediction depends on."""
    return {name: value for name, value in stored.items() if name != "module_loss"}


def _replace_decoder(config: RunConfig, decoder: str) -> RunConfig:
    return RunConfig.from_flags(config.flags() | {"decoder": decoder})


def _check_max_answer_tokens(value: Any) -> None:
    check_type("max_answer_tokens", value, int | None)
    if value is not None and not 1 <= value <= limits.MAX_PASSAGE_TOKENS:
        raise UserError(f"max_answer_tokens must be from 1 to {limits.MAX_PASSAGE_TOKENS:,}; received {value}")
