"""Usage: mmn evaluate MODEL... --data=DATA [--json] [--predictions=FILE] [--chart=FILE.png]

Answers every question of DATA and scores the answers, in percent. The expected calibration error is from 0 to 1.
"""

import json

from absl import flags

from mmn_tf import api
from mmn_tf.cli import common
from mmn_tf.evaluation.paper_scores import format_score_table, get_paper_scores
from mmn_tf.runs import find_runs


def define_flags(values: flags.FlagValues) -> None:
    common.define_scoring_flags(values)
    flags.DEFINE_string("predictions", None, "Also write {id: answer} to this file.", flag_values=values)
    flags.DEFINE_string("chart", None, "Also draw scores by question type and length in this PNG.", flag_values=values)
    common.define_decoder_flags(values)
    common.define_force_answer_flag(values)
    common.define_batch_size_flag(values)


def run(models: list[str], values: flags.FlagValues) -> None:
    first_run, *other_runs = find_runs(models, values.decoder, values.max_answer_tokens)
    data = common.get_required_flag(values, "data")
    common.check_not_flag_file(values, "predictions", "chart")
    scores = api.evaluate(
        models,
        data,
        predictions=values.predictions,
        chart=values.chart,
        decoder=values.decoder,
        max_answer_tokens=values.max_answer_tokens,
        force_answer=values.force_answer,
        batch_size=values.batch_size,
        **vars(common.get_read_options(values)),
    )
    paper_scores = {} if other_runs else get_paper_scores(first_run.config.model.name, data, first_run.decoder)
    print(json.dumps(scores) if values.json else format_score_table(scores, paper_scores, first_run.decoder))
