"""Writes a run's TensorBoard summaries."""

import re
import time
from collections.abc import Mapping, Sequence

import tensorflow as tf
from tensorboard.plugins.hparams import api as hparams

from mmn_tf.evaluation.paper_scores import get_paper_scores
from mmn_tf.explanation.explainers import create_explainer
from mmn_tf.inference.ensemble import Member
from mmn_tf.runs import Run
from mmn_tf.tasks import TASKS
from mmn_tf.tasks.task import Answer
from mmn_tf.text.tokenized_example import TokenizedExample
from mmn_tf.training.dev_evaluation import DevResult

_PLOT_INTERVAL_SECONDS = 10  # On small data, drawing at every evaluation would take longer than training.


class TensorBoardLogger:
    """Writes `tensorboard/`, and the paper's dev scores as a flat line in `tensorboard/paper/`."""

    def __init__(self, run: Run, member: Member, dev: Sequence[TokenizedExample]) -> None:
        self.paper_scores = get_paper_scores(run.config.model.name, run.config.dev_data, run.dev_decoder)
        self.samples = dev[:: max(len(dev) // 8, 1)][:8]
        self.next_plot_time = time.monotonic()
        self.task, self.explainer = TASKS[member.config.task], create_explainer(member)
        self.writer = tf.summary.create_file_writer(str(run.directory / "tensorboard"))
        if self.paper_scores:
            self.paper_writer = tf.summary.create_file_writer(str(run.directory / "tensorboard" / "paper"))
        with self.writer.as_default():
            flags = {name: value for name, value in run.get_stored_flags().items() if value is not None}
            hparams.hparams(flags, trial_id=run.directory.resolve().name)
        self._write_paper_scores(0)

    def log_training(self, step: int, values: Mapping[str, float]) -> None:
        _write_scalars(self.writer, "train", values, step)

    def log_evaluation(self, step: int, result: DevResult) -> None:
        values = {name: value for name, value in result.scores.items() if name != "count"}
        _write_scalars(self.writer, "dev", values | ({} if result.loss is None else {"loss": result.loss}), step)
        self._write_paper_scores(step)
        with self.writer.as_default(step):
            tf.summary.text("dev/sample_answers", self._format_answer_table(result.answers))
            if time.monotonic() >= self.next_plot_time:
                self.next_plot_time = time.monotonic() + _PLOT_INTERVAL_SECONDS
                for number, sample in enumerate(self.samples[:2], 1):
                    for name, png in self.explainer.plot_attention(sample).items():
                        tf.summary.image(f"{name}/question_{number}", tf.io.decode_png(png, 3)[None])
        self.writer.flush()

    def close(self) -> None:
        self.writer.close()
        if self.paper_scores:
            self.paper_writer.close()

    def _write_paper_scores(self, step: int) -> None:
        if self.paper_scores:
            _write_scalars(self.paper_writer, "dev", self.paper_scores, step)

    def _format_answer_table(self, answers: Mapping[str, Answer]) -> str:
        rows = ["| Question | Model's answer | Correct answer |", "| --- | --- | --- |"]
        for example in (sample.example for sample in self.samples):
            cells = [example.question, answers[str(example.id)].answer, self.task.get_correct_answers(example)[0]]
            rows.append(f"| {' | '.join(map(_escape_markdown, cells))} |")
        return "\n".join(rows)


def _write_scalars(writer: tf.summary.SummaryWriter, group: str, values: Mapping[str, float], step: int) -> None:
    with writer.as_default(step):
        for name, value in values.items():
            tf.summary.scalar(f"{group}/{name}", value)
    writer.flush()


def _escape_markdown(text: str) -> str:
    """Escapes a user's text, so that it is not rendered as Markdown or HTML."""
    return re.sub(r"[^A-Za-z0-9 ]", lambda match: f"&#{ord(match[0])};", " ".join(text.split())[:300])
