"""The preprocessor for frozen word vectors and characters.

A batch lists its distinct words once, as `vectors` and `characters`. Its texts index that list, with 0 for padding.
"""

from collections.abc import Collection

import tensorflow as tf

from mmn_tf.config import MAX_WORD_BYTES, ModelConfig
from mmn_tf.preprocessing.preprocessor import index_words
from mmn_tf.preprocessing.vector_table import VectorTable
from mmn_tf.preprocessing.word_collator import WordCollator
from mmn_tf.tasks import TASKS
from mmn_tf.tasks.task import Tensors

# A word is looked up with straight quotes, which word processors replace by curly ones.
_CURLY_QUOTES = {"'": "\u2018\u2019", '"': "\u201c\u201d"}


class WordPreprocessor(tf.Module):
    """Implements `Preprocessor`."""

    perturbed_input = "vectors"

    def __init__(self, config: ModelConfig, table: VectorTable) -> None:
        super().__init__()
        self.config, self.table, self.embedding_dim = config, table, table.embedding_dim

    def encode(self, texts: Tensors) -> Tensors:
        words, ids = index_words(texts, self.config.max_passage_tokens)
        words, normalized_ids = tf.unique(self._normalize_words(words))
        inputs = texts | {name: tf.gather(normalized_ids, text) for name, text in ids.items()}
        vectors = self.table.look_up(words, self.config.oov_strategy)
        return inputs | {"vectors": vectors, "characters": _encode_characters(words)}

    def create_collator(self, tokens: Collection[str]) -> WordCollator:
        vocabulary = ["", *sorted(tokens)]
        with tf.device("CPU:0"):
            column = tf.constant(vocabulary)[:, None]
            encoded = self.encode({"passage": column[:1], "question": column})
            word_ids = dict(zip(vocabulary, encoded["question"].numpy().ravel().tolist(), strict=True))
            return WordCollator(TASKS[self.config.task], word_ids, encoded["vectors"], encoded["characters"])

    def _normalize_words(self, words: tf.Tensor) -> tf.Tensor:
        for straight_quote, curly_quotes in _CURLY_QUOTES.items():
            words = tf.strings.regex_replace(words, f"[{curly_quotes}]", straight_quote)
        return tf.strings.lower(words, "utf-8") if self.config.lowercase else words


def _encode_characters(words: tf.Tensor) -> tf.Tensor:
    codes = tf.cast(tf.io.decode_raw(words, tf.uint8, fixed_length=MAX_WORD_BYTES), tf.int32) + 1
    mask = tf.sequence_mask(tf.strings.length(words), MAX_WORD_BYTES, tf.int32)
    return tf.ensure_shape(codes * mask, [None, MAX_WORD_BYTES])
