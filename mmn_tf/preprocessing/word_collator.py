"""Converts training examples to padded arrays of word ids."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from mmn_tf.ops.shape_policy import BatchShape, ShapePolicy
from mmn_tf.preprocessing.batching import get_mask_specs
from mmn_tf.preprocessing.padding import encode_texts, measure_axes, pad_array, pad_batch
from mmn_tf.preprocessing.preprocessor import Collator
from mmn_tf.storage.files import Arrays
from mmn_tf.tasks.task import Task, Tensors
from mmn_tf.text.tokenized_example import TokenizedExample

_PASSAGE_CACHE_SIZE = 2**15  # Holds all of RACE's or SQuAD's, each of which has several questions.


class WordCollator(Collator):
    """Gives the result of `WordPreprocessor.encode`, with each token normalised once instead of in each batch.

    Args:
        task: Defines the texts.
        word_ids: Each token's row in `vectors` and `characters`, whose row 0 is padding. "" is an empty text.
        vectors: [words, dim].
        characters: [words, bytes].
    """

    def __init__(self, task: Task, word_ids: Mapping[str, int], vectors: tf.Tensor, characters: tf.Tensor) -> None:
        self._task, self._word_ids, self._word_count = task, word_ids, len(vectors)
        self._vectors, self._characters = (
            tf.Variable(vectors, trainable=False),
            tf.Variable(characters, trainable=False),
        )
        self._look_up_passage = functools.lru_cache(_PASSAGE_CACHE_SIZE)(self._look_up_tokens)
        # `words` has the table rows of a batch's distinct words. `vector_words` has 0 where word dropout applies.
        ranks = {"words": 1, "vector_words": 1} | {name: 1 + len(axes) for name, axes in task.text_axes.items()}
        id_specs = {name: tf.TensorSpec([None] * rank, tf.int32) for name, rank in ranks.items()}
        self.specs = id_specs | get_mask_specs(task)

    def collate(
        self, examples: Sequence[TokenizedExample], shape_policy: ShapePolicy, word_dropout: float, seed: Sequence[int]
    ) -> tuple[Arrays, BatchShape]:
        arrays = self._task.collate_texts(examples)
        ids = {
            name: encode_texts(arrays[name], self._look_up_passages if name == "passage" else self._look_up_texts)
            for name in self._task.text_axes
        }
        words, word_indices = self._index_words(np.concatenate([[0], *ids.values()], axis=None))
        shape = shape_policy(BatchShape(len(examples), len(words), **measure_axes(self._task, ids)))

        arrays = pad_batch(self._task, arrays | {name: word_indices[ids[name]] for name in ids}, shape)
        words = pad_array(words.astype(np.int32), [shape.word_count])
        has_vector = np.random.default_rng(seed).random(len(words)) >= word_dropout
        return arrays | {"words": words, "vector_words": words * has_vector}, shape

    def gather_inputs(self, arrays: Tensors) -> Tensors:
        inputs = dict(arrays)
        inputs["vectors"] = tf.gather(self._vectors, inputs.pop("vector_words"))
        inputs["characters"] = tf.gather(self._characters, inputs.pop("words"))
        return inputs

    def _look_up_passages(self, texts: Sequence[str]) -> np.ndarray:
        return np.concatenate([self._look_up_passage(text) for text in texts])

    def _look_up_texts(self, texts: Sequence[str]) -> np.ndarray:
        return self._look_up_tokens(" ".join(texts))

    def _look_up_tokens(self, text: str) -> np.ndarray:
        return np.fromiter(map(self._word_ids.__getitem__, text.split(" ")), np.int32)

    def _index_words(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the distinct `ids` in order of first occurrence, and an array that maps each to its index there."""
        positions, indices = np.arange(len(ids), dtype=np.int32), np.full(self._word_count, len(ids), np.int32)
        np.minimum.at(indices, ids, positions)
        words = ids[indices[ids] == positions]
        indices[words] = positions[: len(words)]
        return words, indices
