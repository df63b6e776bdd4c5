"""Usage: mmn train --model=mmn|mpcm|bilstm --run_dir=DIR [--train_data=DATA [--dev_data=DATA]] [FLAGS]

Trains with the paper's recipe, unless flags or --flagfile=FILE change it. Without --train_data, MMN trains on RACE and
the span models on SQuAD. The same command, or only --run_dir, resumes.
"""

from pathlib import Path

from absl import flags

from mmn_tf import api
from mmn_tf.config import MODELS
from mmn_tf.errors import UserError
from mmn_tf.evaluation.paper_scores import format_score_table, get_paper_scores
from mmn_tf.flag_definitions import define_training_flags, get_given_settings
from mmn_tf.runs import Run

define_flags = define_training_flags


def run(arguments: list[str], values: flags.FlagValues) -> None:
    if arguments:
        raise UserError(f"unexpected argument {arguments[0]!r}")
    if not values.run_dir:
        raise UserError("give --run_dir, a directory for the run")
    run_directory = Path(values.run_dir).expanduser()
    if not (values.model or values.init_from or Run.exists(run_directory)):
        raise UserError(f"give --model ({', '.join(MODELS)}), --flagfile or --init_from")
    if scores := api.train(**get_given_settings(values)):
        trained_run = Run.find(run_directory)
        config, decoder = trained_run.config, trained_run.dev_decoder
        print(f"Best scores on {config.dev_data or 'the held-out questions'}, for the weights in {run_directory}:")
        print(format_score_table(scores, get_paper_scores(config.model.name, config.dev_data, decoder), decoder))
