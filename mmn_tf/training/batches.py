"""The examples of each training step."""

import itertools
import math
import random
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mmn_tf.config import ModelConfig, TrainingConfig
from mmn_tf.errors import UserError
from mmn_tf.preprocessing.batching import BucketBatchSampler
from mmn_tf.tasks import TASKS
from mmn_tf.tasks.task import NO_ANSWER
from mmn_tf.text.tokenized_example import TokenizedExample, collect_distinct_tokens
from mmn_tf.training.augmentation.casual_questions import make_question_casual
from mmn_tf.training.augmentation.question_mismatch import mismatch_question
from mmn_tf.training.augmentation.sentence_selection import SentenceSelector
from mmn_tf.training.augmentation.synthetic_pretraining import SyntheticQuestionGenerator
from mmn_tf.training.teacher_outputs import TeacherOutputs
from mmn_tf.vectors.word_vectors import WordVectors


class Batch(NamedTuple):
    examples: list[TokenizedExample]
    targets: np.ndarray
    pass_count: int  # Forward and backward passes, for a run that has a second one.
    word_dropout: float
    seed: tuple[int, int]  # Of the word dropout.
    teacher: TeacherOutputs | None = None  # One row for each example.


class TrainingData:
    """An infinite sequence of batches that depends only on the examples and the seed, so it can start at any step.

    `teacher_outputs` has one row for each of `examples`. The task has a "no answer" class if `can_abstain` is set, an
    example is unanswerable, or `config.mismatch_rate` is above 0.
    """

    def __init__(
        self,
        examples: Sequence[TokenizedExample],
        vectors: WordVectors,
        model_config: ModelConfig,
        config: TrainingConfig,
        teacher_outputs: TeacherOutputs | None = None,
        can_abstain: bool = False,
    ) -> None:
        self.vectors, self.model_config, self.config = vectors, model_config, config
        self.task = TASKS[model_config.task]
        if can_abstain or config.mismatch_rate or any(tokenized.example.is_impossible for tokenized in examples):
            self.task = self.task.enable_abstention()
        targets, rows = [*map(self.task.compute_targets, examples)], [*range(len(examples))]
        if max_length := model_config.max_passage_tokens:
            rows = [row for row in rows if self.task.get_answer_tokens(targets[row]).stop <= max_length]
            if not rows:
                raise UserError(f"no training answer ends within --passage_cut={max_length} tokens")
            examples = [examples[row].truncate_passage(max_length) for row in rows]
        self.examples, self.targets = list(examples), np.array(targets, np.int32)[rows]
        self.teacher_outputs = teacher_outputs and self._mask_unknown_classes(teacher_outputs.select_rows(rows))
        self._sampler = BucketBatchSampler(self.examples, config.batch_size)
        self.steps_per_epoch = len(self._sampler.build_batches())

    @property
    def total_steps(self) -> int:
        return self.config.practice_steps + math.ceil(self.config.epochs * self.steps_per_epoch)

    def get_epoch(self, step: int) -> float:
        return max(step - self.config.practice_steps, 0) / self.steps_per_epoch

    def collect_tokens(self) -> set[str]:
        """Returns every token that a batch can contain. Synthetic and casual questions add the lower-case forms."""
        tokens = collect_distinct_tokens(self.examples)
        has_lowercase_forms = self.config.practice_steps or self.config.casual_question_rate
        return tokens.union(map(str.lower, tokens)) if has_lowercase_forms else tokens

    def iterate_batches(self, first_step: int = 0, stride: int = 1) -> Iterator[Batch]:
        """Yields the batch of every `stride`-th step: any synthetic pre-training, and then the epochs."""
        config = self.config
        epochs = (
            self._sampler.build_batches(np.random.default_rng([config.seed, epoch])) for epoch in itertools.count()
        )
        batch_indices = itertools.chain([[]] * config.practice_steps, itertools.chain.from_iterable(epochs))
        for step, indices in itertools.islice(enumerate(batch_indices), first_step, None, stride):
            rng = random.Random(f"{config.seed} {step}")
            if step < config.practice_steps:
                examples = self._generator.generate_batch(config.batch_size, step / config.practice_steps, rng)
                targets = np.array([*map(self.task.compute_targets, examples)], np.int32)
                indices, is_generated = [0] * len(examples), np.ones(len(examples), bool)
            else:
                examples, targets = [self.examples[index] for index in indices], self.targets[indices]
                if self.get_epoch(step) < config.excerpt_epochs:
                    for row, example in enumerate(examples):
                        answer_tokens = self.task.get_answer_tokens(targets[row])
                        examples[row], removed_count = self._selector.select_sentences(example, rng, answer_tokens)
                        targets[row] -= removed_count
                is_generated = np.zeros(len(examples), bool)
                for row in _sample_rows(len(examples), config.mismatch_rate, rng):
                    if mismatched := mismatch_question(self.examples, indices[row], rng):
                        examples[row] = mismatched._replace(passage=examples[row].passage)  # Keeps an excerpt.
                        targets[row], is_generated[row] = NO_ANSWER, True
            for row in _sample_rows(len(examples), config.casual_question_rate, rng):
                examples[row] = make_question_casual(examples[row], rng)
            teacher = self.teacher_outputs and self.teacher_outputs.select_rows(indices).mask_rows(is_generated)
            pass_count = 1 if step < config.practice_steps or self.get_epoch(step) < config.single_pass_epochs else 2
            yield Batch(examples, targets, pass_count, config.word_dropout, (config.seed, step), teacher)

    def _mask_unknown_classes(self, outputs: TeacherOutputs) -> TeacherOutputs:
        """Masks the teacher's classes that this model does not have."""
        is_truncated = outputs.indices >= (self.model_config.max_passage_tokens or math.inf)
        return outputs.mask_entries(is_truncated | ((outputs.indices == NO_ANSWER) & (not self.task.can_abstain)))

    @cached_property
    def _generator(self) -> SyntheticQuestionGenerator:
        return SyntheticQuestionGenerator(self.examples, self.vectors)

    @cached_property
    def _selector(self) -> SentenceSelector:
        return SentenceSelector(self.examples, self.task.max_excerpt_tokens)


def _sample_rows(row_count: int, rate: float, rng: random.Random) -> list[int]:
    return [row for row in range(row_count) if rng.random() < rate]
