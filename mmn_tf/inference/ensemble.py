"""Computes the averaged probabilities of one or more models, and decodes them."""

from collections.abc import Sequence
from typing import NamedTuple

import keras
import tensorflow as tf

from mmn_tf.config import ModelConfig
from mmn_tf.models import build_model
from mmn_tf.models.weights import load_weights, set_weights
from mmn_tf.ops.backend import configure_gpus
from mmn_tf.preprocessing.loading import load_preprocessors
from mmn_tf.preprocessing.preprocessor import Preprocessor
from mmn_tf.runs import Run
from mmn_tf.tasks import TASKS
from mmn_tf.tasks.calibration import Calibration, average_calibrations
from mmn_tf.tasks.task import Tensors


class Member(NamedTuple):
    config: ModelConfig
    model: keras.Model
    preprocessor: Preprocessor


class Ensemble:
    """Models of one task. `decoder` and `max_answer_tokens` are the arguments of `Task.configure_decoder`.

    `can_abstain` has each member's `Run.can_abstain`. By default none can. `calibration` applies to the averaged
    probabilities, and `force_answer` is the argument of `Task.enable_abstention`.
    """

    def __init__(
        self,
        members: Sequence[Member],
        decoder: str | None = None,
        max_answer_tokens: int | None = None,
        can_abstain: Sequence[bool] = (),
        calibration: Calibration | None = None,
        force_answer: bool = False,
    ) -> None:
        self.members, self._can_abstain = members, can_abstain or [False] * len(members)
        self.task = TASKS[members[0].config.task].configure_decoder(decoder, max_answer_tokens)
        self.task = self.task.configure_calibration(calibration)
        if any(can_abstain):
            self.task = self.task.enable_abstention(force_answer)

    @classmethod
    def load(cls, runs: Sequence[Run]) -> Ensemble:
        """Loads `runs`, with the first run's decoder, the largest answer length bound and the mean calibration."""
        configure_gpus()
        members, run_weights = [], [load_weights(run) for run in runs]
        for run, weights, preprocessor in zip(runs, run_weights, load_preprocessors(runs), strict=True):
            model = build_model(run.config.model, preprocessor.embedding_dim)
            set_weights(model, weights, run.weights_path)
            members.append(Member(run.config.model, model, preprocessor))
        max_answer_tokens = max(run.max_answer_tokens or 0 for run in runs) or None
        can_abstain, calibration = (
            [run.can_abstain for run in runs],
            average_calibrations([run.calibration for run in runs]),
        )
        return cls(members, runs[0].decoder, max_answer_tokens, can_abstain, calibration, runs[0].force_answer)

    def compute_probabilities(self, texts: Tensors) -> list[tf.Tensor]:
        """Takes the result of `split_tokens`. Returns each of the task's distributions, [batch, classes].

        The probability of "no answer" is the mean over the members that can abstain. The other members' distributions
        are conditional on an answer, so they are scaled by the remaining probability.
        """
        class_count = tf.maximum(tf.shape(texts[self.task.class_input])[1], 1)

        def predict_member(member: Member, can_abstain: bool) -> list[tf.Tensor]:
            task = self.task if can_abstain else TASKS[member.config.task]
            logits = task.flatten_logits(member.model(member.preprocessor.encode(texts), training=False))
            return [tf.nn.softmax(part) for part in logits]

        def pad_classes(part: tf.Tensor) -> tf.Tensor:
            """A member that truncates the passage assigns zero probability to the remaining tokens."""
            return tf.pad(part, [[0, 0], [0, class_count - tf.shape(part)[1]]])

        def average_members(parts: Sequence[tf.Tensor]) -> tf.Tensor:
            if not self.task.can_abstain:
                return tf.add_n([*map(pad_classes, parts)]) / len(parts)
            pairs = list(zip(parts, self._can_abstain, strict=True))
            no_answer = tf.reduce_mean([part[:, -1:] for part, can_abstain in pairs if can_abstain], 0)
            answers = [part[:, :-1] if can_abstain else part * (1 - no_answer) for part, can_abstain in pairs]
            return tf.concat([tf.add_n([*map(pad_classes, answers)]) / len(parts), no_answer], 1)

        predictions = map(predict_member, self.members, self._can_abstain, strict=True)
        return [average_members(parts) for parts in zip(*predictions, strict=True)]

    def predict(self, texts: Tensors) -> Tensors:
        """Returns the outputs of `Task.decode`, and the distributions by name, after `Task.calibrate_outputs`."""
        distributions = self.compute_probabilities(texts)
        named_distributions = dict(zip(self.task.distribution_names, distributions, strict=True))
        return self.task.calibrate_outputs(self.task.decode(distributions, texts) | named_distributions, tf.math)
