"""Buckets examples by length into batches with a maximum example count and a maximum token count."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from mmn_tf.ops.shape_policy import PASSAGE_LENGTH_BITS, SHORT_TEXT_BUCKET_BITS, round_up_size
from mmn_tf.tasks.task import Task, Tensors
from mmn_tf.text.tokenized_example import TokenizedExample
from mmn_tf.text.tokenizer import count_tokens

TOKENS_PER_EXAMPLE = 512  # A batch has at most this many passage tokens times `batch_size`.
_TYPICAL_OPTION_COUNT, _TYPICAL_SHORT_TEXT_LENGTH = 4, 64  # Above these, the token budget shrinks in proportion.


class BucketBatchSampler:
    """Builds batches of indices into `examples`."""

    def __init__(
        self, examples: Sequence[TokenizedExample], batch_size: int, length_bits: int = PASSAGE_LENGTH_BITS
    ) -> None:
        self.batch_size = batch_size
        passage_lengths, sort_lengths, short_text_lengths, option_counts = np.array(
            [measure_example(example) for example in examples], np.int32
        ).T
        self._passage_buckets = np.array([round_up_size(length, length_bits) for length in passage_lengths.tolist()])
        self._short_text_buckets = np.array(
            [round_up_size(length, SHORT_TEXT_BUCKET_BITS) for length in sort_lengths.tolist()]
        )
        # A batch's memory is proportional to its size times the maximum of each factor.
        factors = [
            np.maximum(self._passage_buckets, 2 * short_text_lengths),
            np.maximum(option_counts / _TYPICAL_OPTION_COUNT, 1),
            np.maximum(short_text_lengths / _TYPICAL_SHORT_TEXT_LENGTH, 1),
        ]
        self._cost_factors = np.stack(factors, 1).tolist()

    def build_batches(self, rng: np.random.Generator | None = None) -> list[list[int]]:
        """Returns each index once. With `rng`, the examples of each bucket are shuffled, and so are the batches."""
        count, max_tokens = len(self._passage_buckets), self.batch_size * TOKENS_PER_EXAMPLE
        tie_breakers = np.arange(count) if rng is None else rng.permutation(count)
        batches: list[list[int]] = [[]]
        max_factors = [0.0, 0.0, 0.0]
        for index in np.lexsort((tie_breakers, self._short_text_buckets, self._passage_buckets)).tolist():
            max_factors = list(map(max, max_factors, self._cost_factors[index], strict=True))
            token_count = (len(batches[-1]) + 1) * max_factors[0] * max_factors[1] * max_factors[2]
            if batches[-1] and (len(batches[-1]) == self.batch_size or token_count > max_tokens):
                batches.append([])
                max_factors = self._cost_factors[index]
            batches[-1].append(index)
        return batches if rng is None else [batches[index] for index in rng.permutation(len(batches))]


def measure_example(example: TokenizedExample) -> tuple[int, int, int, int]:
    """Returns the token counts of the passage, the secondary sort key and the longest short text; and the options."""
    question_length = count_tokens(example.question)
    sort_length = max(map(count_tokens, example.options), default=question_length)
    return count_tokens(example.passage), sort_length, max(question_length, sort_length), len(example.options)


def get_text_specs(task: Task, has_token_axis: bool = False) -> dict[str, tf.TensorSpec]:
    return {
        name: tf.TensorSpec([None] * (len(axes) + has_token_axis), tf.string, name)
        for name, axes in task.text_axes.items()
    }


def get_mask_specs(task: Task) -> dict[str, tf.TensorSpec]:
    return {name: tf.TensorSpec([None] * (1 + len(axes)), tf.bool, name) for name, axes in task.mask_axes.items()}


def get_input_specs(task: Task) -> dict[str, tf.TensorSpec]:
    """Returns the signature of `task.collate_texts`."""
    return get_text_specs(task) | get_mask_specs(task)


def split_tokens(batch: Tensors) -> Tensors:
    """Gives each text of `Task.collate_texts` a token axis, padded with empty strings."""

    def split_texts(texts: tf.Tensor) -> tf.Tensor:
        padded = tf.strings.split(tf.reshape(texts, [-1])).to_tensor("")
        return tf.reshape(padded, tf.concat([tf.shape(texts), tf.shape(padded)[1:]], 0))

    return {name: split_texts(value) if value.dtype == tf.string else value for name, value in batch.items()}
