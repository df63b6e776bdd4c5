"""The preprocessor for a pretrained encoder, which looks up the frozen embeddings of word pieces."""

from collections.abc import Collection

import keras
import tensorflow as tf

from mmn_tf.config import ModelConfig
from mmn_tf.preprocessing.batching import get_mask_specs
from mmn_tf.preprocessing.piece_batcher import PieceBatcher
from mmn_tf.preprocessing.preprocessor import PLACEHOLDER_TOKEN, index_words
from mmn_tf.preprocessing.window_layout import lay_out_windows
from mmn_tf.preprocessing.window_plan import plan_windows
from mmn_tf.tasks import TASKS
from mmn_tf.tasks.task import Tensors
from mmn_tf.text.word_piece import MAX_WORD_PIECES, WordPieceTokenizer
from mmn_tf.vectors.pretrained_encoder import SEPARATOR_PIECE, START_PIECE, UNKNOWN_PIECE, PretrainedEncoder


class PiecePreprocessor(tf.Module):
    """Implements `Preprocessor`."""

    perturbed_input = "vectors"

    def __init__(self, config: ModelConfig, encoder: PretrainedEncoder) -> None:
        super().__init__()
        self.config, self.embedding_dim = config, encoder.vectors.embedding_dim
        self.max_positions = encoder.sizes["max_sequence_length"]
        ids = dict(zip(encoder.vectors.words, encoder.vectors.rows.tolist(), strict=True))
        self.start_id, self.separator_id = ids[START_PIECE], ids[SEPARATOR_PIECE]
        with tf.device("CPU:0"):
            self.tokenizer = WordPieceTokenizer(ids, ids[UNKNOWN_PIECE], encoder.lowercase, encoder.strip_accents)
            self.table = tf.Variable(encoder.vectors.table, trainable=False)

    def encode(self, texts: Tensors) -> Tensors:
        words, ids = index_words(texts, self.config.max_passage_tokens)
        arrays = texts | ids | self._split_words(words)
        plan = plan_windows(keras.ops, arrays, self.max_positions)
        arrays["window_indices"] = tf.range(tf.reduce_sum(plan.window_count))
        arrays["slot_indices"] = tf.range(tf.reduce_max(plan.window_length))
        return self.gather_inputs(arrays)

    def gather_inputs(self, arrays: Tensors) -> Tensors:
        """Converts the arrays of `PieceBatcher.collate` to the model's inputs. XLA can compile it."""
        text_names = list(TASKS[self.config.task].text_axes)
        inputs = lay_out_windows(arrays, text_names, self.max_positions, [self.start_id, self.separator_id])
        inputs["vectors"] = tf.gather(self.table, inputs.pop("piece_ids"))
        return inputs

    def create_collator(self, tokens: Collection[str]) -> PieceCollator:
        words = ["", PLACEHOLDER_TOKEN, *sorted(tokens)]
        with tf.device("CPU:0"):
            pieces, piece_counts = (array.numpy() for array in self._split_words(tf.constant(words)).values())
        word_ids = {word: row for row, word in enumerate(words)} | {"": 1}
        unknown_id = self.tokenizer.unknown_id
        return PieceCollator(
            self, PieceBatcher(self.config.task, word_ids, pieces, piece_counts, unknown_id, self.max_positions)
        )

    def _split_words(self, words: tf.Tensor) -> Tensors:
        """Padding and the placeholder of an empty text have no pieces."""
        pieces, counts = self.tokenizer(words)
        return {"pieces": pieces, "piece_counts": tf.where((words == "") | (words == PLACEHOLDER_TOKEN), 0, counts)}


class PieceCollator:
    """Implements `Collator`."""

    def __init__(self, preprocessor: PiecePreprocessor, batcher: PieceBatcher) -> None:
        self.collate, self.gather_inputs = batcher.collate, preprocessor.gather_inputs
        task = TASKS[batcher.task_name]
        shapes: dict[str, list[int | None]] = {name: [None] * (1 + len(axes)) for name, axes in task.text_axes.items()}
        shapes |= {name: [None] for name in ("piece_counts", "window_indices", "slot_indices")}
        shapes["pieces"] = [None, MAX_WORD_PIECES]
        self.specs = {name: tf.TensorSpec(shape, tf.int32) for name, shape in shapes.items()} | get_mask_specs(task)
