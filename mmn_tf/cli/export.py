"""Usage: mmn export MODEL... --output=DIR

Writes a SavedModel that takes raw strings and contains the tokenizer, the vectors and the decoding.
"""

import logging

from absl import flags

from mmn_tf import api
from mmn_tf.cli import common


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("output", None, "Directory to write. An earlier export is replaced.", flag_values=values)
    common.define_decoder_flags(values)
    common.define_force_answer_flag(values)


def run(models: list[str], values: flags.FlagValues) -> None:
    output = common.get_required_flag(values, "output")
    common.check_not_flag_file(values, "output")
    api.export(
        models,
        output,
        decoder=values.decoder,
        max_answer_tokens=values.max_answer_tokens,
        force_answer=values.force_answer,
    )
    logging.getLogger(__name__).info("Wrote the SavedModel %s.", values.output)
