"""Both models from stock Keras layers.

As a worker: python -m experiments.bench.stock_keras mmn|mpcm float32|bfloat16 train|predict
"""

import sys
from collections.abc import Callable

import keras
import tensorflow as tf
from keras import layers
from tensorflow import Tensor

from experiments.bench.baseline import (
    BATCH,
    CHARACTER_COUNT,
    DROPOUT,
    OPTIONS,
    SHAPES,
    VOCABULARY,
    WORD_LENGTH,
)
from experiments.bench.progress import repeat_workload


class Network(layers.Layer):
    """Makes each stock layer the first time that its name is used."""

    def __init__(self) -> None:
        super().__init__()
        self.parts: dict[str, layers.Layer] = {}

    def get_sublayer(self, name: str, make: Callable[[], layers.Layer]) -> layers.Layer:
        if name not in self.parts:
            self.parts[name] = make()
        return self.parts[name]

    def drop(self, x: Tensor) -> Tensor:
        return self.get_sublayer("dropout", lambda: layers.Dropout(DROPOUT))(x)

    def dense(self, name: str, x: Tensor, units: int = 200, activation: str | None = None) -> Tensor:
        return self.get_sublayer(name, lambda: layers.Dense(units, activation))(self.drop(x))

    def birnn(self, name: str, cell: type, x: Tensor, mask: Tensor) -> Tensor:
        return self.get_sublayer(name, lambda: layers.Bidirectional(cell(100, return_sequences=True)))(
            self.drop(x), mask=mask
        )

    def embed(self, ids: Tensor, characters: Tensor, character_dim: int, compose: Callable[[Tensor], Tensor]) -> Tensor:
        vectors = self.get_sublayer("vectors", lambda: layers.Embedding(VOCABULARY, 300, trainable=False))(ids)
        character_embeddings = compose(
            self.get_sublayer("characters", lambda: layers.Embedding(CHARACTER_COUNT, character_dim))(characters)
        )
        return tf.concat([vectors, tf.reshape(character_embeddings, [*ids.shape, 100])], -1)

    def build(self, texts_shape: object) -> None:
        self.call(generate_texts(type(self).__name__.lower(), 2))


def mask_scores(scores: Tensor, mask: Tensor) -> Tensor:
    return scores + (tf.cast(mask, scores.dtype) - 1) * 1e4


class Mmn(Network):
    def encode(self, ids: Tensor, characters: Tensor) -> Tensor:
        convolve = self.get_sublayer("cnn", lambda: layers.Conv1D(100, 5, activation="relu"))
        words = self.embed(ids, characters, 8, lambda x: tf.reduce_max(convolve(x), 1))
        e = self.dense("input", tf.concat([words, tf.ones_like(words[..., :1])], -1), activation="relu")
        h = self.birnn("context", layers.GRU, e, ids > 0)
        return h + self.dense("gate", tf.concat([e, h], -1), activation="sigmoid") * (e - h)

    def select(self, name: str, a: Tensor, b: Tensor, mask: Tensor) -> Tensor:
        return tf.nn.softmax(mask_scores(tf.matmul(self.dense(name, a), b, transpose_b=True), mask[:, None])) @ b

    def match(self, name: str, pairs: list[tuple[Tensor, Tensor]], mask: Tensor) -> Tensor:
        compared = [self.dense(f"{name}8", tf.concat([a * b, a - b], -1), activation="relu") for a, b in pairs]
        h = self.birnn(f"{name}gru", layers.GRU, self.dense(f"{name}10", tf.concat(compared, -1)), mask)
        weights = tf.nn.softmax(mask_scores(self.dense(f"{name}12", h, 1, "relu"), mask[..., None]), 1)
        return tf.concat([tf.reduce_max(mask_scores(h, mask[..., None]), 1), tf.reduce_sum(weights * h, 1)], -1)

    def call(self, texts: list[tuple[Tensor, Tensor]]) -> Tensor:
        (p, p_mask), (q, q_mask), (a, a_mask) = ((self.encode(ids, characters), ids > 0) for ids, characters in texts)
        p, p_mask, q, q_mask = (tf.repeat(shared, OPTIONS, 0) for shared in (p, p_mask, q, q_mask))
        evidence = {
            "eam1": self.select("16", a, self.select("15", q, p, p_mask), q_mask),
            "eam2": self.select("16b", self.select("15b", a, q, q_mask), p, p_mask),
        }
        matches = [
            self.match(
                name, [(e, self.select(f"{name}17", e, a, a_mask)), (a, self.select(f"{name}18", a, e, a_mask))], a_mask
            )
            for name, e in evidence.items()
        ]
        matches.append(
            self.match("qpam", [(self.select("20", p, q, q_mask), p), (self.select("21", p, a, a_mask), p)], p_mask)
        )
        return tf.reshape(self.dense("25", self.dense("24", tf.concat(matches, -1), 400, "relu"), 1), [-1, OPTIONS])


def compute_cosines(a: Tensor, b: Tensor) -> Tensor:
    return tf.matmul(tf.nn.l2_normalize(a, -1), tf.nn.l2_normalize(b, -1), transpose_b=True)


class Mpcm(Network):
    def call(self, texts: list[tuple[Tensor, Tensor]]) -> Tensor:
        spell = self.get_sublayer("spelling", lambda: layers.LSTM(100))
        p, q = (self.embed(ids, characters, 20, spell) for ids, characters in texts)
        p_mask, q_mask = (ids > 0 for ids, _ in texts)
        p = self.birnn("context", layers.LSTM, p * tf.reduce_max(compute_cosines(p, q), -1, keepdims=True), p_mask)
        q = self.birnn("context", layers.LSTM, q, q_mask)
        matches = []
        for side, (hp, hq) in enumerate(zip(tf.split(p, 2, -1), tf.split(q, 2, -1), strict=True)):
            final = hq[:, :1] if side else hq[:, -1:]
            for kind, (others, pool) in enumerate([(final, tf.reduce_max), (hq, tf.reduce_max), (hq, tf.reduce_mean)]):
                w = self.get_sublayer(f"w{side}{kind}", lambda: layers.Embedding(50, 100))(tf.range(50)[:, None])
                matches.append(pool(compute_cosines(w * hp[:, None], w * others[:, None]), -1))
        h = self.birnn("aggregation", layers.LSTM, tf.linalg.matrix_transpose(tf.concat(matches, 1)), p_mask)
        return tf.concat(tf.unstack(self.dense("scores", self.dense("hidden", h, activation="tanh"), 2), axis=-1), 0)


def generate_texts(name: str, batch: int = BATCH) -> list[tuple[Tensor, Tensor]]:
    shapes = [(rows * batch // BATCH, length) for rows, length in SHAPES[name]]
    return [
        (
            tf.random.uniform(shape, 1, VOCABULARY, tf.int32),
            tf.random.uniform((shape[0] * shape[1], WORD_LENGTH), 1, CHARACTER_COUNT, tf.int32),
        )
        for shape in shapes
    ]


def main(name: str, precision: str, workload: str) -> None:
    keras.config.set_dtype_policy("mixed_bfloat16" if precision == "bfloat16" else "float32")
    network, texts = {"mmn": Mmn, "mpcm": Mpcm}[name](), generate_texts(name)
    network(generate_texts(name, 2))
    optimizer = keras.optimizers.Adam(3e-4, global_clipnorm=10)
    optimizer.build(network.trainable_weights)

    def step(texts: list[tuple[Tensor, Tensor]]) -> Tensor:
        with tf.GradientTape() as tape:
            loss = -tf.reduce_mean(tf.nn.log_softmax(tf.cast(network(texts, training=True), tf.float32))[:, 0])
        optimizer.apply(
            [*map(tf.convert_to_tensor, tape.gradient(loss, network.trainable_weights))], network.trainable_weights
        )
        return loss

    run_batch = tf.function({"train": step, "predict": network}[workload])
    repeat_workload(lambda: run_batch(texts).numpy(), BATCH)


if __name__ == "__main__":
    main(*sys.argv[1:])
