"""Reads and scores files of predictions."""

import logging
from pathlib import Path

from mmn_tf import limits
from mmn_tf.datasets.readers.input_file import InputFile
from mmn_tf.datasets.readers.json_reader import read_json_records
from mmn_tf.datasets.sources import read_examples
from mmn_tf.errors import UserError
from mmn_tf.evaluation.metrics import compute_metrics
from mmn_tf.records.option_letters import get_option_letter
from mmn_tf.records.read_options import ReadOptions
from mmn_tf.storage import files
from mmn_tf.tasks import TASKS, infer_task
from mmn_tf.tasks.task import Scores


def read_predictions(path: Path) -> dict[str, str]:
    """Returns answers by id, from `{id: answer}` or the JSON Lines of `mmn predict`. An option is its letter."""
    predictions = {}
    with files.translate_read_errors(path):
        for record in read_json_records(InputFile.from_path(path, "utf-8-sig")):
            match record.fields:
                case {"id": example_id, "index": int(index)} if 0 <= index < limits.MAX_OPTION_COUNT:
                    predictions[str(example_id)] = get_option_letter(index)
                case {"id": example_id, "answer": str(answer)}:
                    predictions[str(example_id)] = answer
                case dict(answers) if all(isinstance(answer, str) for answer in answers.values()):
                    predictions |= answers
                case UserError() as error:
                    raise UserError(f"{record.location}: {error}")
                case _:
                    raise UserError(f"{record.location}: must map ids to answer texts")
    return predictions


def score_prediction_file(path: Path, data: str, read_options: ReadOptions) -> Scores:
    """Returns the scores of the predictions in `path` on `data`. An example without a prediction counts as wrong."""
    predictions = read_predictions(path)
    possible_tasks = {
        name: task for name, task in TASKS.items() if all(map(task.is_valid_prediction, predictions.values()))
    }
    # The sample exists for every task, so there the predictions determine the task.
    task_name = next(iter(possible_tasks)) if data.startswith("sample:") else None
    examples = read_examples(data, task_name, read_options=read_options)
    task, *other_tasks = set(map(infer_task, examples))
    if other_tasks:
        raise UserError(f"{data}: mixes questions with and without options")
    if task not in possible_tasks.values():
        raise UserError(f"{path}: for multiple choice, each answer must be a letter")
    missing_count = sum(str(example.id) not in predictions for example in examples)
    if missing_count == len(examples):
        raise UserError(f"{path}: has none of the ids in {data}, such as {examples[0].id!r}")
    if missing_count:
        logging.getLogger(__name__).warning("%d questions have no prediction and count as wrong.", missing_count)
    return compute_metrics(examples, predictions)
