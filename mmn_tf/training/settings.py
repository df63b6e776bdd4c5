"""Builds a run's config from the settings that the user gave."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmn_tf.config import RunConfig, check_type, get_model_class
from mmn_tf.datasets.data_argument import is_named
from mmn_tf.errors import UserError
from mmn_tf.runs import Run
from mmn_tf.tasks import TASKS
from mmn_tf.vectors.loading import DEFAULT_VECTORS, SAMPLE_VECTORS
from mmn_tf.vectors.pretrained_encoder import is_pinned, load_encoder

IN_MEMORY = "<in memory>"  # What run.json stores as the name of data that was passed as records.

_PATH_SETTINGS = ("train_data", "dev_data", "vectors", "init_from", "teacher", "encoder")
_SETTINGS_THAT_FINE_TUNING_MAY_CHANGE = {"dropout", "decoder", "vectors", "encoder"}


def build_run_config(settings: Mapping[str, Any], run_directory: Path | None = None) -> RunConfig:
    """Takes flag names and values. Omitted ones come from `init_from` and the model's defaults.

    If neither `model` nor `init_from` is given, they come from the run in `run_directory`, or else the model is MMN.
    """
    settings = dict(settings) | {
        name: _resolve_path(name, settings[name]) for name in _PATH_SETTINGS if name in settings
    }
    if settings.get("encoder"):
        settings["encoder"] = _pin_revision(settings["encoder"], run_directory, settings.get("init_from"))
    if settings.get("init_from"):
        settings = _inherit_architecture(settings)
    elif "model" not in settings and run_directory and Run.exists(run_directory):
        return RunConfig.from_flags(Run.find(run_directory).config.flags() | settings)
    model_class = get_model_class(settings.setdefault("model", "mmn"))
    train_data = settings.get("train_data") or TASKS[model_class.task].default_train_data
    has_dev_split = is_named(train_data) and train_data.endswith(":train")
    defaults = {
        "dev_data": train_data.replace(":train", ":dev") if has_dev_split else "",
        "vectors": SAMPLE_VECTORS if train_data.startswith("sample:") else DEFAULT_VECTORS,
    }
    if settings.get("encoder"):
        defaults["vectors"] = ""
    return RunConfig.from_flags(defaults | settings | {"train_data": train_data})


def _resolve_path(name: str, value: Any) -> str:
    """Makes an existing path absolute, so that the run resumes from any working directory. Names are unchanged."""
    check_type(f"--{name}", value, str | os.PathLike)
    text = os.fspath(value)
    path = os.path.expanduser(text)
    is_pretrained_model = name in ("init_from", "teacher") and text and Run.find(value).directory != Path(path)
    is_name = is_pretrained_model or is_named(text) or text in (DEFAULT_VECTORS, SAMPLE_VECTORS)
    return os.path.abspath(path) if not is_name and os.path.exists(path) else text


def _pin_revision(encoder: str, run_directory: Path | None, init_from: str | None) -> str:
    """Adds the commit to a Hugging Face name: that of the run being resumed or fine-tuned, or else the current one."""
    if is_pinned(encoder):
        return encoder
    source_run = run_directory if run_directory and Run.exists(run_directory) else init_from
    stored = Run.find(source_run).config.model.encoder if source_run else ""
    return stored if stored.startswith(f"{encoder}@") else load_encoder(encoder).source


def _inherit_architecture(settings: dict[str, Any]) -> dict[str, Any]:
    source = Run.find(settings["init_from"]).config
    inherited = {"model": source.model.name, "vectors": source.vectors} | vars(source.model)
    fixed_names = sorted(inherited.keys() - _SETTINGS_THAT_FINE_TUNING_MAY_CHANGE)
    if bool(settings.get("encoder", source.model.encoder)) != bool(source.model.encoder):
        fixed_names.append("encoder")  # Otherwise its checksum decides, so that its directory may move.
    if mismatches := [f"--{name}" for name in fixed_names if settings.get(name, inherited[name]) != inherited[name]]:
        raise UserError(
            f"{', '.join(mismatches)}: differs from {settings['init_from']}; fine-tuning cannot change the architecture"
        )
    return inherited | settings
