"""The flags that describe data and training, for the command line and for flag files."""

import dataclasses
import os
from typing import Any

from absl import flags

from mmn_tf.config import MODELS, RuntimeOptions, TrainingConfig
from mmn_tf.errors import UserError

_DEFINERS: dict[Any, Any] = {
    bool: flags.DEFINE_bool,
    int: flags.DEFINE_integer,
    int | None: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    str: flags.DEFINE_string,
}
_PATH_FLAGS = {
    "run_dir": "Directory for weights, checkpoints and logs.",
    "train_data": "Examples to train on.",
    "dev_data": "Examples to select the best weights on. Default: a tenth of the training passages.",
    "vectors": "GloVe text or zip file, or a spaCy model's directory. Default: en_core_web_lg 3.8.0.",
    "init_from": "Model to fine-tune. It also determines the architecture and the vectors.",
    "teacher": "Model of the same task whose output probabilities the new model learns, besides the labels.",
}


def define_data_flags(values: flags.FlagValues) -> None:
    """Defines the flags of every command that reads DATA."""
    doc = "Maps fields to the file's own names, as in passage=Text,question=Stem,options=W+X+Y,answer=Key."
    flags.DEFINE_string("columns", None, doc, flag_values=values)
    doc = "<0|1>: Numeric answers are option indices that count from this."
    flags.DEFINE_integer("label_base", None, doc, 0, 1, flag_values=values)
    flags.DEFINE_string("encoding", None, "Encoding of text input (default utf-8).", flag_values=values)


def define_training_flags(values: flags.FlagValues) -> None:
    """Defines one flag for each config field. All default to None, so that omitted ones can be told apart."""
    flags.DEFINE_enum("model", None, list(MODELS), "Architecture.", flag_values=values)
    for name, doc in _PATH_FLAGS.items():
        flags.DEFINE_string(name, None, doc, flag_values=values)
    define_data_flags(values)
    config_classes: list[Any] = [RuntimeOptions, TrainingConfig, *reversed(MODELS.values())]
    fields = {field.name: field for config_class in config_classes for field in dataclasses.fields(config_class)}
    for name, field in fields.items():
        choices = f"<{'|'.join(field.metadata['choices'])}>: " if field.metadata["choices"] else ""
        _DEFINERS[field.type](
            name, None, f"{choices}{field.metadata['doc']}{_format_defaults(name)}", flag_values=values
        )


def get_given_settings(values: flags.FlagValues) -> dict[str, Any]:
    """Returns the flags that have a value, as keyword arguments for the Python API."""
    return {name: values[name].value for name in values if values[name].value is not None and name != "flagfile"}


def read_flag_files(*paths: str | os.PathLike[str]) -> dict[str, Any]:
    """Returns the training settings in `paths`. A later flag overrides an earlier one."""
    values = flags.FlagValues()
    define_training_flags(values)
    try:
        _, *positional_arguments = values(["train", *(f"--flagfile={path}" for path in paths)])
    except flags.Error as error:
        raise UserError(str(error)) from error
    if positional_arguments:
        raise UserError(f"flagfile: unexpected argument {positional_arguments[0]!r}")
    return get_given_settings(values)


def _format_defaults(name: str) -> str:
    defaults = {
        model_name: (vars(RuntimeOptions()) | vars(config_class.recipe) | vars(config_class())).get(name)
        for model_name, config_class in MODELS.items()
    }
    if len(set(defaults.values())) > 1:
        return (
            f" ({', '.join(f'{model_name}: {value}' for model_name, value in defaults.items() if value is not None)})"
        )
    return "" if defaults["mmn"] in (None, "") else f" (default {defaults['mmn']})"
