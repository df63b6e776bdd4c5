"""Evaluates a run on its dev data and writes its directory: the chief worker's part of training."""

import dataclasses
import functools
import logging
from collections.abc import Callable

import numpy as np

from mmn_tf import hardware
from mmn_tf.config import DEFAULT_DECODER
from mmn_tf.errors import UserError
from mmn_tf.evaluation.paper_scores import METRIC_LABELS
from mmn_tf.inference.ensemble import Ensemble, Member
from mmn_tf.inference.reader import Reader
from mmn_tf.models import build_model
from mmn_tf.models.weights import check_weight_names, set_weights
from mmn_tf.storage import files
from mmn_tf.tasks.task import Scores
from mmn_tf.training import comparison
from mmn_tf.training.calibration_fit import Prediction
from mmn_tf.training.checkpoints import Checkpoint, save_checkpoint
from mmn_tf.training.decoder_settings import resolve_decoder_settings
from mmn_tf.training.dev_evaluation import evaluate_predictions, predict_examples
from mmn_tf.training.preparation import TrainingInputs
from mmn_tf.training.progress import Evaluation, Progress, select_best_evaluation
from mmn_tf.training.run_calibration import store_calibration
from mmn_tf.training.summaries import TensorBoardLogger
from mmn_tf.training.trainer import Trainer

_log = logging.getLogger(__name__)


class RunWriter:
    """Evaluates a float32 copy of the model, through the same path as `mmn evaluate`."""

    def __init__(
        self, inputs: TrainingInputs, trainer: Trainer, progress: Progress, best_weights: files.Arrays
    ) -> None:
        can_abstain = trainer.data.task.can_abstain
        self.run = dataclasses.replace(resolve_decoder_settings(inputs.run, inputs.train), can_abstain=can_abstain)
        self.trainer, self.progress, self.best_weights = trainer, progress, best_weights
        self.dev_examples = [tokenized.example for tokenized in inputs.dev]
        self._best_predictions: list[Prediction] = []  # Empty if the best weights were evaluated before a resume.
        config = self.run.config.model
        self.member = Member(config, build_model(config, trainer.preprocessor.embedding_dim), trainer.preprocessor)
        check_weight_names(trainer.model, self.member.model)
        self.run.save()
        self.summaries = TensorBoardLogger(self.run, self.member, inputs.dev)
        if self.run.dev_decoder not in (None, DEFAULT_DECODER):
            _log.info("Dev scores use --decoder=%s.", self.run.dev_decoder)

    @functools.cached_property
    def reader(self) -> Reader:
        """Is traced at the first evaluation, so that training starts sooner."""
        run = self.run
        return Reader(Ensemble([self.member], run.dev_decoder, run.max_answer_tokens, [run.can_abstain]))

    def evaluate_initial_weights(self, check_signals: Callable[[], None]) -> None:
        """In fine-tuning, makes the initial weights the first candidate for the best weights."""
        if self.run.config.init_from and self.progress.step == 0 and not self.progress.evaluations:
            self.evaluate_on_schedule(check_signals)
            self.save()

    def evaluate_on_schedule(self, check_signals: Callable[[], None]) -> None:
        """Runs an evaluation that is stored in the checkpoint and counts towards early stopping."""
        progress = self.progress
        evaluation, example_scores = self._evaluate(check_signals)
        progress.evaluations.append(evaluation)
        progress.loss_sum = 0.0
        if progress.step == 0:
            progress.initial_example_scores = example_scores
        if select_best_evaluation(progress.evaluations) is evaluation:
            self.best_weights = self.trainer.get_evaluation_weights()
            progress.best_example_scores = example_scores if progress.initial_example_scores else []

    def save(self) -> None:
        """Writes a checkpoint, and the best weights so far, so that the run can be loaded at any time."""
        state = self.trainer.get_state()
        if not all(np.isfinite(array).all() for array in state.values()):
            raise DivergenceError(self.progress.step)
        save_checkpoint(self.run.directory, Checkpoint(self.progress, state, self.best_weights))
        self._write_weights_and_result(
            self.best_weights or self.trainer.get_evaluation_weights(), self.progress.evaluations
        )

    def finish(self, check_signals: Callable[[], None]) -> Scores:
        """Writes the best weights and their calibration, and returns their scores.

        A run that stops between evaluations is evaluated once more. That evaluation is not stored in the checkpoint, so
        resuming gives the same weights as an uninterrupted run.
        """
        self.save()
        progress, weights = self.progress, self.best_weights
        evaluations, best_example_scores = progress.evaluations, progress.best_example_scores
        if progress.step > progress.last_evaluated_step:
            evaluation, example_scores = self._evaluate(check_signals)
            evaluations = [*evaluations, evaluation]
            if select_best_evaluation(evaluations) is evaluation:
                weights, best_example_scores = self.trainer.get_evaluation_weights(), example_scores
            self._write_weights_and_result(weights, evaluations)
        best = select_best_evaluation(evaluations)
        if progress.initial_example_scores:
            interval = comparison.compute_change_interval(
                self.dev_examples, progress.initial_example_scores, best_example_scores
            )
            _log.info("%s", comparison.format_comparison(evaluations[0], best, evaluations[-1], interval))
        if len(self.dev_examples) < comparison.MIN_DEV_EXAMPLES:
            _log.warning("%s", comparison.format_small_dev_warning(len(self.dev_examples)))
        predictions = self._best_predictions or self._predict_dev_data(weights, check_signals)
        return store_calibration(self.run, self.reader.task, predictions)

    def _predict_dev_data(self, weights: files.Arrays, check_signals: Callable[[], None]) -> list[Prediction]:
        set_weights(self.member.model, weights)
        return predict_examples(self.reader, self.dev_examples, check_signals)

    def _evaluate(self, check_signals: Callable[[], None]) -> tuple[Evaluation, list[float]]:
        """Returns the evaluation of the current weights, and each dev example's primary metric."""
        predictions = self._predict_dev_data(self.trainer.get_evaluation_weights(), check_signals)
        result, progress = evaluate_predictions(self.reader.task, predictions), self.progress
        self.summaries.log_evaluation(progress.step, result)
        epoch, train_loss = self.trainer.data.get_epoch(progress.step), progress.mean_loss if progress.step else None
        scores = [
            f"{label} {result.scores[name]:.2f}" for name, label in METRIC_LABELS.items() if name in result.scores
        ]
        status = "initial weights" if train_loss is None else f"train loss {train_loss:.3f}"
        _log.info("Step %d (epoch %.2f): %s; dev %s", progress.step, epoch, status, ", ".join(scores))
        evaluation = {
            "step": progress.step,
            "epoch": epoch,
            "seconds": progress.seconds,
            "cpu_seconds": progress.cpu_seconds,
            "train_loss": train_loss,
            "dev_loss": result.loss,
            "scores": result.scores,
        }
        if select_best_evaluation([*progress.evaluations, evaluation]) is evaluation:
            self._best_predictions = predictions
        return evaluation, result.example_scores

    def _write_weights_and_result(self, weights: files.Arrays, evaluations: list[Evaluation]) -> None:
        files.write_arrays(self.run.weights_path, weights)
        result = {
            "best": select_best_evaluation(evaluations) if evaluations else None,
            "steps": self.progress.step,
            "planned_steps": self.trainer.data.total_steps,
            "hardware": f"{hardware.describe_cpu()}, {self.trainer.describe_devices()}",
            "evaluations": evaluations,
        }
        files.write_json(self.run.result_path, result)


class DivergenceError(UserError):
    def __init__(self, step: int) -> None:
        super().__init__(
            f"training diverged at step {step} (a value is not finite), and that state was not saved; "
            "try a lower --learning_rate in a new --run_dir"
        )
