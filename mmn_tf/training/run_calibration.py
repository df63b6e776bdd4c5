"""Fits a run's calibration on half of its dev passages, measures it on the other half, and stores both."""

import dataclasses
import logging
import os
from collections.abc import Sequence

import numpy as np

from mmn_tf.datasets.sources import split_by_passage
from mmn_tf.evaluation.calibration_error import METRIC_NAME, compute_calibration_error
from mmn_tf.evaluation.metrics import compute_metrics
from mmn_tf.example import Example
from mmn_tf.inference.ensemble import Ensemble
from mmn_tf.inference.reader import Reader
from mmn_tf.runs import Run
from mmn_tf.storage import files
from mmn_tf.tasks.task import Answer, Scores, Task
from mmn_tf.training.calibration_fit import Prediction, fit_calibration
from mmn_tf.training.dev_evaluation import predict_examples

_log = logging.getLogger(__name__)


def calibrate_run(run_directory: str | os.PathLike[str], dev_examples: Sequence[Example]) -> Scores:
    """Replaces the calibration of an existing run. Returns its scores on `dev_examples` with the new one."""
    run = Run.find(run_directory)
    reader = Reader(Ensemble.load([dataclasses.replace(run, calibration=None)]))
    return store_calibration(run, reader.task, predict_examples(reader, dev_examples))


def store_calibration(run: Run, uncalibrated_task: Task, dev_predictions: Sequence[Prediction]) -> Scores:
    """Like `calibrate_run`, from the predictions of the run's weights without calibration."""
    predictions = {prediction.tokenized.example: prediction for prediction in dev_predictions}
    dev_examples = [tokenized.example for tokenized, _ in dev_predictions]

    def build_answers(task: Task, examples: Sequence[Example]) -> dict[Example, Answer]:
        return {
            tokenized.example: task.build_answer(tokenized, task.calibrate_outputs(row, np))
            for tokenized, row in map(predictions.__getitem__, examples)
        }

    held_out, fit_examples = split_by_passage(dev_examples, 0.5, allow_empty=True)
    calibration = fit_calibration(uncalibrated_task, [predictions[example] for example in fit_examples])
    answers = build_answers(uncalibrated_task.configure_calibration(calibration), dev_examples)
    scores = compute_metrics(dev_examples, {str(example.id): answer.prediction for example, answer in answers.items()})
    record = {"fit_count": len(fit_examples), "held_out_count": len(held_out), "scores": scores}
    if held_out:
        before = compute_calibration_error([*build_answers(uncalibrated_task, held_out).items()])
        after = compute_calibration_error([(example, answers[example]) for example in held_out])
        record |= {METRIC_NAME: after, f"uncalibrated_{METRIC_NAME}": before}
        message = "Expected calibration error on %d held-out dev questions: %.3f, and %.3f without calibration."
        _log.info(message, len(held_out), after, before)

    result = files.read_json(run.result_path) if run.result_path.exists() else {}
    dataclasses.replace(run, calibration=calibration).save()
    files.write_json(run.result_path, result | {"calibration": record})
    return scores
