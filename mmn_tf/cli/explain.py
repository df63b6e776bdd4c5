"""Usage: mmn explain MODEL --input=DATA --output=PAGE.html

Writes one self-contained page: a summary, the answers, and the passage shaded by the model's attention. If DATA has
the correct answers, the page shows them and lists the disagreements first.
"""

import logging

from absl import flags

from mmn_tf.api import load_reader
from mmn_tf.cli import common
from mmn_tf.datasets.sources import stream_examples
from mmn_tf.errors import UserError
from mmn_tf.flag_definitions import define_data_flags
from mmn_tf.runs import find_runs
from mmn_tf.storage import files


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("input", None, "Questions to explain.", flag_values=values)
    flags.DEFINE_string("output", None, "HTML file to write.", flag_values=values)
    flags.DEFINE_integer("limit", 50, "Explain only the first N questions (default 50).", 1, flag_values=values)
    define_data_flags(values)


def run(models: list[str], values: flags.FlagValues) -> None:
    if len(models) > 1:
        raise UserError("explain takes one model, since each member of an ensemble attends differently")
    runs, data = find_runs(models), common.get_required_flag(values, "input")
    output = common.validate_output_flag(values, runs)
    task, read_options = runs[0].config.model.task, common.get_read_options(values)
    examples, total_count = [], 0
    for total_count, example in enumerate(stream_examples(data, task, "optional", read_options=read_options), 1):
        if total_count <= values.limit:
            examples.append(example)
    reader = load_reader(runs)
    from mmn_tf.explanation.page import render_explanation

    page = render_explanation(reader, examples, runs[0].directory.resolve().name, total_count)
    with files.open_atomic(output) as file:
        file.write(page.encode(errors="replace"))
    logging.getLogger(__name__).info("Explained %d of %d questions in %s.", len(examples), total_count, values.output)
