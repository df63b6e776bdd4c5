"""Looks up word vectors inside a graph: in the NumPy table, or for an export in a quantised copy."""

import numpy as np
import tensorflow as tf

from mmn_tf.ops.backend import is_exporting
from mmn_tf.vectors.word_vectors import WordVectors

_OOV_BUCKET_COUNT = 2048
_MAX_FLOAT32_BYTES = 2**24  # An export quantises any larger table.
_REFINED_ROW_COUNT = 8000
_INT8_MAX = 127
_MIN_SCALE = 1e-30  # Prevents a division by zero in a row or column of zeros.


class VectorTable(tf.Module):
    """Calls NumPy, which reads only the requested rows of a memory-mapped table. An export cannot call Python."""

    def __init__(self, vectors: WordVectors) -> None:
        super().__init__()
        self._vectors, self.embedding_dim = vectors, vectors.embedding_dim
        self._export_table: _ExportTable | None = None
        oov_vectors = np.random.RandomState(0).normal(0, 0.3, (_OOV_BUCKET_COUNT, self.embedding_dim))
        with tf.device("CPU:0"):
            self.oov_vectors = tf.Variable(oov_vectors, dtype=tf.float32, trainable=False)

    def look_up(self, words: tf.Tensor, oov_strategy: str) -> tf.Tensor:
        """Returns the vector of each word, or else of its lower-case form, or else that of `oov_strategy`."""
        lowercase_words = tf.strings.lower(words, "utf-8")
        if is_exporting():
            with tf.init_scope(), tf.device("CPU:0"):
                self._export_table = self._export_table or _ExportTable(self._vectors)
            rows, vectors = self._export_table.gather_vectors(words, lowercase_words)
        else:
            rows, vectors = tf.numpy_function(self._gather_vectors, [words, lowercase_words], [tf.int32, tf.float32])
            rows.set_shape([None])
            vectors.set_shape([None, self.embedding_dim])
        default = 0.0
        if oov_strategy == "hash":
            default = tf.gather(self.oov_vectors, tf.strings.to_hash_bucket_fast(lowercase_words, _OOV_BUCKET_COUNT))
        return tf.where(rows[:, None] >= 0, vectors, default)

    def _gather_vectors(self, words: np.ndarray, fallback_words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns each word's row and vector. An unknown word has row -1 and an arbitrary vector."""
        get_row = self._vectors.rows_by_word.get
        pairs = zip(words, fallback_words, strict=True)
        rows = np.array([get_row(word.decode(), get_row(fallback.decode(), -1)) for word, fallback in pairs], np.int32)
        return rows, np.asarray(self._vectors.table[rows], np.float32)


class _ExportTable(tf.Module):
    """The table as TensorFlow resources. A large one is stored in int8, with a scale for each row and each column.

    The rows of frequent words also store their rounding errors, in a second int8 table whose row 0 is zeros.
    """

    def __init__(self, vectors: WordVectors) -> None:
        super().__init__()
        self.rows = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(vectors.words, vectors.rows), -1)
        table = np.asarray(vectors.table, np.float32)
        row_scales, column_scales = np.ones_like(table[:, :1]), np.ones_like(table[0])
        residuals, residual_rows = np.zeros_like(table[:1], np.int8), np.zeros(len(table), np.int16)
        if table.nbytes > _MAX_FLOAT32_BYTES:
            # Tables have no word counts. In GloVe, frequent words lie opposite to the mean, which rare words dominate.
            frequent_rows = np.argsort(table @ table.mean(0))[:_REFINED_ROW_COUNT]
            residual_rows[frequent_rows] = np.arange(len(frequent_rows)) + 1
            # Without column scales, GloVe's few large dimensions would set the step size of all the others.
            column_scales = np.sqrt(np.mean(np.square(table), 0)) + _MIN_SCALE
            scaled = table / column_scales
            row_scales = np.abs(scaled).max(1, keepdims=True) / _INT8_MAX + _MIN_SCALE
            scaled /= row_scales
            table = np.rint(scaled).astype(np.int8)
            errors = scaled[frequent_rows] - table[frequent_rows]
            residuals = np.concatenate([residuals, np.rint(errors * _INT8_MAX).astype(np.int8)])
        self.table, self.row_scales, self.column_scales, self.residuals, self.residual_rows = (
            tf.Variable(array, trainable=False)
            for array in (table, row_scales, column_scales, residuals, residual_rows)
        )

    def gather_vectors(self, words: tf.Tensor, fallback_words: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Has the result of `VectorTable._gather_vectors`."""
        rows = self.rows.lookup(words)
        rows = tf.where(rows >= 0, rows, self.rows.lookup(fallback_words))
        values, row_scales, residual_rows = (
            tf.gather(array, tf.maximum(rows, 0)) for array in (self.table, self.row_scales, self.residual_rows)
        )
        residuals = tf.cast(tf.gather(self.residuals, tf.cast(residual_rows, tf.int32)), tf.float32) / _INT8_MAX
        return rows, (tf.cast(values, tf.float32) + residuals) * row_scales * self.column_scales
