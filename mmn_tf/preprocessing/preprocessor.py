"""The interface between one kind of model input and the code that trains, predicts and exports."""

from collections.abc import Collection, Sequence
from typing import Protocol

import tensorflow as tf

from mmn_tf.ops.shape_policy import BatchShape, ShapePolicy
from mmn_tf.storage.files import Arrays
from mmn_tf.tasks.task import Tensors
from mmn_tf.text.tokenized_example import TokenizedExample

PLACEHOLDER_TOKEN = " "  # The only token of an empty text. No real token contains whitespace.


class Collator(Protocol):
    """Computes `Preprocessor.encode` for training, where the tokens are known in advance and throughput matters.

    Attributes:
        specs: The signature of the arrays of `collate`.
    """

    specs: dict[str, tf.TensorSpec]

    def collate(
        self, examples: Sequence[TokenizedExample], shape_policy: ShapePolicy, word_dropout: float, seed: Sequence[int]
    ) -> tuple[Arrays, BatchShape]:
        """Returns arrays, in NumPy, and the shape that they are padded to. Added rows repeat the first ones."""

    def gather_inputs(self, arrays: Tensors) -> Tensors:
        """Converts the arrays of `collate` to the model's inputs, in TensorFlow operations."""


class Preprocessor(Protocol):
    """Converts tokens to one model's inputs. Implementations are `tf.Module`s, so that an export tracks them.

    Attributes:
        embedding_dim: The `vector_width` argument of `build_model`.
        perturbed_input: The float input that adversarial training perturbs.
    """

    embedding_dim: int
    perturbed_input: str

    def encode(self, texts: Tensors) -> Tensors:
        """Converts the result of `split_tokens` to the model's inputs, in TensorFlow operations."""

    def create_collator(self, tokens: Collection[str]) -> Collator:
        """Returns a collator for examples that consist of `tokens`."""


def index_words(texts: Tensors, max_passage_tokens: int | None) -> tuple[tf.Tensor, Tensors]:
    """Takes the result of `split_tokens`. Returns its distinct words, with "" first, and its texts as their indices."""
    tokens = {name: _fill_empty_sequences(text) for name, text in texts.items() if text.dtype == tf.string}
    if max_passage_tokens:
        tokens["passage"] = tokens["passage"][:, :max_passage_tokens]
    flat_tokens = [tf.constant([""]), *(tf.reshape(text, [-1]) for text in tokens.values())]
    words, ids = tf.unique(tf.concat(flat_tokens, 0))
    _, *parts = tf.split(ids, [tf.size(part) for part in flat_tokens])
    return words, {name: tf.reshape(part, tf.shape(tokens[name])) for name, part in zip(tokens, parts, strict=True)}


def _fill_empty_sequences(tokens: tf.Tensor) -> tf.Tensor:
    """Gives each row at least one token."""
    padding = [[0, 0]] * (tokens.shape.rank - 1) + [[0, tf.maximum(1 - tf.shape(tokens)[-1], 0)]]
    tokens = tf.pad(tokens, padding, constant_values="")
    return tf.concat([tf.where(tokens[..., :1] == "", PLACEHOLDER_TOKEN, tokens[..., :1]), tokens[..., 1:]], -1)
