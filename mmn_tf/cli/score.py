"""Usage: mmn score PREDICTIONS --data=DATA [--json]

Scores {id: answer} JSON, as SQuAD's own script does, or the JSON Lines of `mmn predict`. For multiple choice an answer
is a letter. A question without a prediction counts as wrong.
"""

import json

from absl import flags

from mmn_tf.cli import common
from mmn_tf.datasets.readers.input_file import parse_path
from mmn_tf.errors import UserError
from mmn_tf.evaluation.paper_scores import format_score_table
from mmn_tf.evaluation.predictions import score_prediction_file

define_flags = common.define_scoring_flags


def run(arguments: list[str], values: flags.FlagValues) -> None:
    if len(arguments) != 1:
        raise UserError("name one file of predictions")
    data = common.get_required_flag(values, "data")
    scores = score_prediction_file(parse_path(arguments[0]), data, common.get_read_options(values))
    print(json.dumps(scores) if values.json else format_score_table(scores, {}))
