"""The training loop: when to step, evaluate, save and stop."""

import contextlib
import logging
import math
import sys
import time
from collections.abc import Callable, Iterator

import numpy as np
import tensorflow as tf
from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from mmn_tf.config import RuntimeOptions
from mmn_tf.errors import UserError
from mmn_tf.inference.op_errors import summarize_op_error
from mmn_tf.models.weights import load_weights
from mmn_tf.ops.backend import Backend
from mmn_tf.preprocessing.loading import create_preprocessor
from mmn_tf.runs import Run
from mmn_tf.storage.files import Arrays
from mmn_tf.tasks.task import Scores
from mmn_tf.training.batches import TrainingData
from mmn_tf.training.checkpoints import Checkpoint, load_checkpoint
from mmn_tf.training.cluster import is_chief
from mmn_tf.training.decoder_settings import inherits_abstention
from mmn_tf.training.interruption import Interrupted, defer_signals
from mmn_tf.training.preparation import TrainingInputs
from mmn_tf.training.progress import Progress
from mmn_tf.training.run_writer import DivergenceError, RunWriter
from mmn_tf.training.strategy import select_dtype_policy, sum_over_workers
from mmn_tf.training.teacher_cache import TeacherCache
from mmn_tf.training.trainer import Trainer, read_results

_log = logging.getLogger(__name__)

_CHECKPOINT_SECONDS = 240
_SUMMARY_INTERVAL_STEPS = 20
_DENSE_SUMMARY_STEPS = 100  # Each of the first steps has a summary, so that a short run has a curve.
# A full disk, a failed allocation, or a lost worker.
_INFRASTRUCTURE_ERRORS = (tf.errors.ResourceExhaustedError, tf.errors.UnavailableError, tf.errors.AbortedError)


class TrainingLoop:
    """Trains one run. Every worker of a cluster has a loop; only the chief's has a `RunWriter`."""

    def __init__(self, inputs: TrainingInputs, strategy: tf.distribute.Strategy, options: RuntimeOptions) -> None:
        self.run, self.strategy, self.options = inputs.run, strategy, options
        model_config, self.config = self.run.config.model, self.run.config.training
        teacher_cache = TeacherCache(self.run) if self.run.config.teacher else None
        teacher_outputs = teacher_cache.get_outputs(inputs.train) if teacher_cache else None
        data = TrainingData(
            inputs.train, inputs.vectors, model_config, self.config, teacher_outputs, inherits_abstention(self.run)
        )
        preprocessor, backend = (
            create_preprocessor(model_config, inputs.vectors),
            Backend.XLA if options.jit_compile else None,
        )
        self.trainer = Trainer(data, preprocessor, strategy, select_dtype_policy(options.precision), backend)
        self.progress, best_weights = self._restore_state()
        self.writer = RunWriter(inputs, self.trainer, self.progress, best_weights) if is_chief() else None
        if self.writer and teacher_cache and teacher_outputs:
            teacher_cache.save(teacher_outputs)  # After run.json, without which the directory would be rejected.
        self.last_step = min(data.total_steps, options.max_steps or data.total_steps)
        self.evaluation_interval = math.ceil(data.steps_per_epoch / self.config.evaluations_per_epoch)
        self.last_save_time = time.monotonic()
        self.pending_results: list[tf.Tensor] = []
        self.pending_seconds = 0.0
        sizes, devices = (len(data.examples), data.steps_per_epoch), self.trainer.describe_devices()
        _log.info("Training %s on %d questions, %d steps an epoch (%s).", model_config.name, *sizes, devices)

    def _restore_state(self) -> tuple[Progress, Arrays]:
        progress, state, best = load_checkpoint(self.run.directory) or Checkpoint(Progress(), {}, {})
        if state:
            self.trainer.set_state(state)
            _log.info("Resuming %s from step %d.", self.run.directory, progress.step)
        elif self.run.weights_path.exists():
            raise UserError(
                f"{self.run.directory}: has weights but no checkpoint; give it as --init_from to a new --run_dir"
            )
        elif self.run.config.init_from:
            source = Run.find(self.run.config.init_from)
            self.trainer.set_initial_weights(load_weights(source), source.weights_path)
        if sum_over_workers(self.strategy, progress.step) != progress.step * sum_over_workers(self.strategy, 1):
            raise UserError(
                f"{self.run.directory}: the workers see different checkpoints; they must share this directory"
            )
        return progress, best

    def train(self) -> Scores | None:
        """Trains to the end. The chief returns the dev scores of the best weights."""
        with defer_signals() as check_signals, logging_redirect_tqdm([logging.getLogger("mmn_tf")]):
            try:
                if self.writer:
                    self.writer.evaluate_initial_weights(check_signals)
                with self._create_progress_bar() as bar:
                    self._run_steps(bar, check_signals)
                return self.writer.finish(check_signals) if self.writer else None
            except Interrupted:
                self._save_checkpoint()
                if self.writer:
                    _log.info("Saved at step %d. The same command resumes.", self.progress.step)
                raise
            except _INFRASTRUCTURE_ERRORS as error:
                raise UserError(
                    f"{self.run.directory}: training stopped ({summarize_op_error(error)}); the same command resumes"
                ) from error
            finally:
                if self.writer:
                    self.writer.summaries.close()

    def _run_steps(self, bar: tqdm, check_signals: Callable[[], None]) -> None:
        interval = self.options.checkpoint_every_steps
        with contextlib.closing(self.trainer.enqueue_steps(self.progress.step)) as steps:
            while True:
                is_evaluated = self._evaluate_if_due(check_signals)
                if (is_evaluated and self._should_stop_early()) or self.progress.step >= self.last_step:
                    return
                check_signals()
                self._step(steps)
                if not self.pending_results:
                    bar.set_postfix_str(f"loss {self.progress.mean_loss:.3f}", refresh=False)
                bar.update()
                is_overdue = time.monotonic() - self.last_save_time > _CHECKPOINT_SECONDS
                if is_overdue or (interval and self.progress.step % interval == 0):
                    self._save_checkpoint()

    def _evaluate_if_due(self, check_signals: Callable[[], None]) -> bool:
        """Returns whether this step has a scheduled evaluation, which a resumed run may already have stored."""
        step, epoch_step = self.progress.step, self.progress.step - self.config.practice_steps
        if (epoch_step < 0 or epoch_step % self.evaluation_interval) and step != self.trainer.data.total_steps:
            return False
        self._collect_results()
        if self.writer and step > self.progress.last_evaluated_step:
            self.writer.evaluate_on_schedule(check_signals)
            self._save_checkpoint()
        return True

    def _should_stop_early(self) -> bool:
        """The chief decides for all workers."""
        should_stop = self.writer is not None and self.progress.evaluations_since_improvement >= self.config.patience
        if should_stop:
            _log.info("Stopping early: no improvement in the last %d evaluations.", self.config.patience)
        return bool(sum_over_workers(self.strategy, should_stop))

    def _step(self, steps: Iterator[tf.Tensor]) -> None:
        with self._measure_time():
            self.pending_results.append(next(steps))
        self.progress.step += 1
        step = self.progress.step
        if step <= _DENSE_SUMMARY_STEPS or step % _SUMMARY_INTERVAL_STEPS == 0 or step == self.last_step:
            self._collect_results()

    def _collect_results(self) -> None:
        """Waits for the enqueued steps and logs them. Waiting after each would leave a GPU idle."""
        if not self.pending_results:
            return
        with self._measure_time():
            results = read_results(self.pending_results)
        for step, result in enumerate(results, self.progress.step - len(results) + 1):
            if not math.isfinite(result.loss + result.gradient_norm):
                raise DivergenceError(step)
            self.progress.loss_sum += result.loss
        if self.writer:
            loss, norm, _, example_count = np.mean(results, 0)
            values = {"loss": loss, "gradient_norm": norm, "learning_rate": results[-1].learning_rate}
            rate = example_count * len(results) / self.pending_seconds
            self.writer.summaries.log_training(self.progress.step, values | {"questions_per_second": rate})
        self.pending_results, self.pending_seconds = [], 0.0

    @contextlib.contextmanager
    def _measure_time(self) -> Iterator[None]:
        start_time, cpu_start_time = time.monotonic(), time.process_time()
        yield
        seconds = time.monotonic() - start_time
        self.pending_seconds += seconds
        self.progress.seconds += seconds
        self.progress.cpu_seconds += time.process_time() - cpu_start_time

    def _save_checkpoint(self) -> None:
        self._collect_results()
        if self.writer:
            self.writer.save()
        self.last_save_time = time.monotonic()

    def _create_progress_bar(self) -> tqdm:
        refresh_seconds = 0.5 if sys.stderr.isatty() else 30  # A log file needs fewer lines than a terminal.
        step, is_hidden = self.progress.step, self.writer is None
        total = max(self.last_step, step)
        return tqdm(
            total=total,
            initial=step,
            unit="step",
            smoothing=0.05,
            mininterval=refresh_seconds,
            miniters=1,
            disable=is_hidden,
        )
