"""Flags and checks that several commands have in common."""

import os
from collections.abc import Sequence
from pathlib import Path

from absl import flags

from mmn_tf import overwrite_guard
from mmn_tf.config import BATCH_SIZE, DECODERS
from mmn_tf.datasets.readers.input_file import parse_path
from mmn_tf.errors import UserError
from mmn_tf.flag_definitions import define_data_flags
from mmn_tf.records.read_options import ReadOptions
from mmn_tf.runs import Run


def define_scoring_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("data", None, "Questions with their correct answers.", flag_values=values)
    flags.DEFINE_bool("json", False, "Print the scores as one JSON object.", flag_values=values)
    define_data_flags(values)


def define_batch_size_flag(values: flags.FlagValues) -> None:
    doc = f"Maximum examples in a batch (default {BATCH_SIZE})."
    flags.DEFINE_integer("batch_size", BATCH_SIZE, doc, 1, 512, flag_values=values)


def define_decoder_flags(values: flags.FlagValues) -> None:
    doc = "Span decoder: bounded length (the default), any length (the paper's), start first, or up to 16 tokens."
    flags.DEFINE_enum("decoder", None, DECODERS, doc, flag_values=values)
    flags.DEFINE_integer("max_answer_tokens", None, "Overrides the bounded decoder's length bound.", flag_values=values)


def define_force_answer_flag(values: flags.FlagValues) -> None:
    doc = "A model that can abstain returns its best span anyway."
    flags.DEFINE_bool("force_answer", False, doc, flag_values=values)


def get_read_options(values: flags.FlagValues) -> ReadOptions:
    return ReadOptions(values.columns or "", values.label_base, values.encoding or "utf-8")


def get_required_flag(values: flags.FlagValues, name: str) -> str:
    if not values[name].value:
        raise UserError(f"give --{name}: {values[name].help}")
    return str(values[name].value)


def check_not_flag_file(values: flags.FlagValues, *output_flag_names: str) -> None:
    """Raises UserError if an output would replace a `--flagfile`, which is an input that the Python API cannot see."""
    flag_files = [("--flagfile", Path(path).expanduser()) for path in values.flagfile]
    for name in output_flag_names:
        if value := values[name].value:
            overwrite_guard.check_not_input(
                f"--{name}={value}", Path(os.path.realpath(os.path.expanduser(value))), flag_files
            )


def validate_output_flag(values: flags.FlagValues, runs: Sequence[Run]) -> Path:
    """Returns the resolved `--output` of a command that reads `--input` or `--passage_file`."""
    inputs = overwrite_guard.list_data_inputs("input", values.input) if values.input else []
    if "passage_file" in values and values.passage_file:
        inputs.append(("--passage_file", parse_path(values.passage_file)))
    check_not_flag_file(values, "output")
    return overwrite_guard.validate_output_path("output", get_required_flag(values, "output"), runs, inputs)
