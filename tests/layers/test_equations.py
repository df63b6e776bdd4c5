"""Each layer, on a padded batch with nonzero padding, against the NumPy equations on each unpadded row."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from mmn_tf import layers
from tests.helpers import pad_rows, randomize_weights
from tests.reference import equations as eq

LONG, SHORT, EMBEDDING_DIM = [7, 1, 4, 9], [2, 5, 1, 3], 6


def create_sequences(lengths, seed):
    rng = np.random.default_rng(seed)
    rows = [rng.normal(size=(length, EMBEDDING_DIM)) for length in lengths]
    return rows, tf.constant(pad_rows(rows, 3.0), tf.float32), tf.sequence_mask(lengths)


def assert_matches_reference(layer, arguments, expected, **keywords):
    for candidate in (layer, keras.layers.deserialize(keras.layers.serialize(layer))):
        candidate(*arguments, **keywords)
        w = randomize_weights(candidate)
        output = tf.nest.flatten(candidate(*arguments, **keywords))[0].numpy()
        for i, row in enumerate(output):
            np.testing.assert_allclose(row[: len(expected(w, i))], expected(w, i), atol=1e-5)


@pytest.mark.parametrize("long_first", [False, True])
def test_soft_sel(long_first):
    (a, first, _), (b, second, mask) = create_sequences(LONG, 0), create_sequences(SHORT, 1)
    layer = layers.SoftSel(long_first=long_first, name="x")
    assert_matches_reference(layer, (first, second, mask), lambda w, i: eq.soft_sel(w, "x", a[i], b[i]))


def test_match():
    rows, tensors, masks = zip(*(create_sequences(LONG, seed) for seed in range(4)), strict=True)
    assert_matches_reference(
        layers.Match(name="x"), tensors, lambda w, i: eq.match(w, "x", *(r[i] for r in rows)), mask=masks[0]
    )


@pytest.mark.parametrize("highway", [False, True])
def test_gated_encoder(highway):
    rows, tensor, mask = create_sequences(LONG, 0)
    layer = layers.GatedEncoder(highway=highway, name="x")
    assert_matches_reference(layer, (tensor,), lambda w, i: eq.gated_encoder(w, "x", rows[i], highway), mask=mask)


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("kind", ["gru", "lstm"])
def test_recurrent(kind, training):
    rows, tensor, mask = create_sequences(LONG, 0)
    layer, cell = layers.Recurrent(kind, 3, name="x"), getattr(eq, kind)
    assert_matches_reference(
        layer, (tensor,), lambda w, i: eq.bidirectional(cell, w, "x", rows[i]), mask=mask, training=training
    )


def test_relevancy_filter():
    (p, passage, _), (q, question, mask) = create_sequences(LONG, 0), create_sequences(SHORT, 1)
    assert_matches_reference(
        layers.RelevancyFilter(), (passage, question, mask), lambda w, i: eq.relevancy_filter(p[i], q[i])
    )


@pytest.mark.parametrize(("perspectives", "joined"), [(3, False), (3, True), (0, False)])
def test_perspective_matching(perspectives, joined):
    (p, passage, _), (q, question, mask) = create_sequences(LONG, 0), create_sequences(SHORT, 1)
    layer = layers.PerspectiveMatching(perspectives, join_directions=joined, name="x")
    assert_matches_reference(
        layer,
        (passage, question, mask),
        lambda w, i: eq.perspective_matching(w, "x", p[i], q[i], join_directions=joined),
    )


@pytest.mark.parametrize("seed", range(3))
def test_perspective_matching_in_a_prediction_graph_with_padding_at_any_position(seed):
    rng, layer = np.random.default_rng(seed), layers.PerspectiveMatching(3, name="x")
    passage, question = (rng.normal(size=(6, length, EMBEDDING_DIM)).astype(np.float32) for length in (9, 5))
    passage_mask, question_mask = rng.random((6, 9)) < 0.5, rng.random((6, 5)) < 0.4
    passage_mask[0], question_mask[np.arange(6), rng.integers(5, size=6)] = False, True
    layer.build(passage.shape)
    weights = randomize_weights(layer)

    output = tf.function(layer, autograph=False)(passage, question, question_mask, passage_mask=passage_mask).numpy()

    assert output.shape == (6, 9, 18)
    assert np.isfinite(output).all()
    for row in np.flatnonzero(passage_mask.any(1)):
        expected = eq.perspective_matching(
            weights, "x", passage[row, passage_mask[row]], question[row, question_mask[row]]
        )
        np.testing.assert_allclose(output[row, passage_mask[row]], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "reference"), [(layers.CharacterCnn, eq.character_cnn), (layers.CharacterLstm, eq.character_lstm)]
)
def test_characters(kind, reference):
    words = pad_rows([np.random.default_rng(length).integers(1, 257, length) for length in (1, 16, 5, 8)])
    assert_matches_reference(kind(4, name="x"), (tf.constant(words),), lambda w, i: reference(w, "x", words[i]))


def test_zero_vectors_give_finite_gradients():
    passage, question = tf.zeros([1, 3, EMBEDDING_DIM]), tf.zeros([1, 2, EMBEDDING_DIM])
    with tf.GradientTape() as tape:
        tape.watch([passage, question])
        filtered, _ = layers.RelevancyFilter()(passage, question)
        matched = layers.PerspectiveMatching(2)(filtered, question, tf.ones([1, 2], tf.bool))
    assert all(np.isfinite(gradient).all() for gradient in tape.gradient(matched, [passage, question]))


def test_layers_propagate_implicit_mask_in_functional_model():
    first, second = keras.Input((None,), dtype="int32"), keras.Input((None,), dtype="int32")
    embed, encode = keras.layers.Embedding(9, EMBEDDING_DIM, mask_zero=True), layers.GatedEncoder()
    a, b = encode(embed(first)), encode(embed(second))
    selected = layers.SoftSel()(a, b)
    model = keras.Model([first, second], layers.Match()(selected, a, a, selected))
    unpadded_output = model([np.array([[1, 2, 3]]), np.array([[4, 5]])])
    np.testing.assert_allclose(model([np.array([[1, 2, 3, 0, 0]]), np.array([[4, 5, 0]])]), unpadded_output, atol=1e-6)
