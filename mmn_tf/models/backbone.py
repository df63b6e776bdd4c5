"""KerasHub's BERT as a layer over windows. This is the only module that imports KerasHub."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras_hub.models import BertBackbone
from safetensors import SafetensorError

from mmn_tf.errors import UserError
from mmn_tf.layers.base import Layer, Shape
from mmn_tf.models.embedders import BACKBONE_NAME
from mmn_tf.ops.backend import Backend, get_backend
from mmn_tf.ops.masking import make_attention_bias
from mmn_tf.ops.matmul import matmul
from mmn_tf.ops.random import get_replica_id
from mmn_tf.storage.files import Arrays
from mmn_tf.vectors.pretrained_encoder import PretrainedEncoder

_DROPOUT = 0.1
_GPU_CHUNK_PIECES = 2**14
_UNUSED_LAYERS = ("token_embedding", "pooled_dense")


class Backbone(Layer):
    """The layers of a `BertBackbone`, which itself accepts neither position ids nor an attention mask.

    Shapes: the arrays of `lay_out_windows`, with `vectors` [windows, length, dim] -> [windows, length, dim].

    Args:
        sizes: The arguments of `BertBackbone`.
        has_options: Mask the attention between different options.
    """

    def __init__(self, sizes: dict[str, int], has_options: bool, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.sizes, self.has_options = sizes, has_options

    def build(self, vectors_shape: Shape) -> None:
        bert = BertBackbone(vocabulary_size=1, dropout=_DROPOUT, dtype=self.dtype_policy, **self.sizes)
        self.position_embedding, self.segment_embedding = bert.position_embedding, bert.segment_embedding
        self.layer_norm, self.dropout = bert.embeddings_layer_norm, bert.embeddings_dropout
        self.blocks = list(bert.transformer_layers)
        for layer in self._flatten_layers():
            if isinstance(layer, keras.layers.Dropout):
                _offset_seeds_by_replica(layer.seed_generator)
            elif isinstance(layer, keras.layers.MultiHeadAttention):
                _override_cpu_attention(layer)

    def call(
        self,
        vectors: tf.Tensor,
        positions: tf.Tensor,
        segments: tf.Tensor,
        option_numbers: tf.Tensor,
        training: bool | None = None,
    ) -> tf.Tensor:
        # In float32, since the gradient of each of these embeddings is a sum of many terms. `value` would autocast.
        position_table, segment_table = (
            tf.convert_to_tensor(layer.weights[0]._value) for layer in (self.position_embedding, self.segment_embedding)
        )
        x = vectors + tf.gather(position_table, positions)
        x += segment_table[0] + tf.cast(segments, tf.float32)[..., None] * (segment_table[1] - segment_table[0])
        x = self.dropout(tf.cast(self.layer_norm(x), self.compute_dtype), training=training)
        if training or get_backend() is Backend.XLA:
            return self._run_blocks(x, option_numbers, training)
        return self._run_blocks_in_chunks(x, option_numbers)

    def _run_blocks_in_chunks(self, x: tf.Tensor, option_numbers: tf.Tensor) -> tf.Tensor:
        """Bounds the memory of the attention scores, and skips the padding that all windows of a chunk have.

        A CPU is fastest on one window at a time, whose activations fit in its cache.
        """
        window_count, length = tf.unstack(tf.shape(option_numbers))
        chunk_size = 1 if get_backend() is Backend.CPU else tf.maximum(_GPU_CHUNK_PIECES // length, 1)
        lengths = tf.math.count_nonzero(option_numbers >= 0, 1, dtype=tf.int32)

        def run_chunk(index: tf.Tensor, chunks: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
            rows = slice(index * chunk_size, (index + 1) * chunk_size)
            chunk_length = tf.reduce_max(lengths[rows])
            states = self._run_blocks(x[rows, :chunk_length], option_numbers[rows, :chunk_length], training=False)
            return index + 1, chunks.write(index, tf.pad(states, [[0, 0], [0, length - chunk_length], [0, 0]]))

        chunk_count = -(-window_count // chunk_size)
        empty = tf.TensorArray(x.dtype, chunk_count, infer_shape=False, element_shape=[None, None, x.shape[-1]])
        _, chunks = tf.while_loop(lambda index, _: index < chunk_count, run_chunk, (0, empty), parallel_iterations=1)
        return tf.reshape(chunks.concat(), [window_count, length, x.shape[-1]])

    def _run_blocks(self, x: tf.Tensor, option_numbers: tf.Tensor, training: bool | None) -> tf.Tensor:
        queries, keys = option_numbers[:, :, None], option_numbers[:, None]
        attention_mask = keys >= 0
        if self.has_options:
            attention_mask &= (queries <= 0) | (keys == 0) | (queries == keys)
        for block in self.blocks:
            x = block(x, attention_mask=attention_mask, training=training)
        return x

    def compute_output_spec(self, vectors: keras.KerasTensor, *args: Any, **kwargs: Any) -> keras.KerasTensor:
        return keras.KerasTensor(vectors.shape, self.compute_dtype)


def read_base_weights(encoder: PretrainedEncoder) -> Arrays:
    """Returns the pretrained values of a `Backbone`'s weights, by their names in weights.npz."""
    try:
        bert = BertBackbone.from_preset(str(encoder.directory), dtype="float32")
    except (SafetensorError, ValueError) as error:
        raise UserError(
            f"--encoder={encoder.source}: KerasHub cannot load its config.json and weights ({error})"
        ) from error
    return {
        f"{BACKBONE_NAME}/{weight.path}": np.array(weight.numpy())
        for weight in bert.trainable_weights
        if not weight.path.startswith(_UNUSED_LAYERS)
    }


def _offset_seeds_by_replica(generator: keras.random.SeedGenerator) -> None:
    """Keras's `Dropout` would sample the same mask on every replica."""
    draw_seed = generator.next

    def draw_replica_seed() -> tf.Tensor:
        seed = draw_seed()
        return seed + tf.cast(get_replica_id() * tf.constant([1, 0]), seed.dtype)

    generator.next = draw_replica_seed


def _override_cpu_attention(layer: keras.layers.MultiHeadAttention) -> None:
    """Keras transposes the [length, length] scores and masks them twice, which on a CPU is slower than the matmuls."""
    compute_stock_attention = layer._compute_attention

    def compute_attention(
        query: tf.Tensor, key: tf.Tensor, value: tf.Tensor, mask: tf.Tensor, training: bool | None, *args: Any
    ) -> tuple[tf.Tensor, tf.Tensor]:
        if get_backend() is not Backend.CPU:
            return compute_stock_attention(query, key, value, mask, training, *args)
        query, key, value = (tf.transpose(x, [0, 2, 1, 3]) for x in (query * layer.key_dim**-0.5, key, value))
        scores = matmul(query, key, transpose_b=True) + make_attention_bias(mask[:, None], query.dtype)
        weights = tf.nn.softmax(scores)
        return tf.transpose(matmul(layer._dropout_layer(weights, training=training), value), [0, 2, 1, 3]), weights

    layer._compute_attention = compute_attention
