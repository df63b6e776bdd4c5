"""What every public layer guarantees: its config, output shape, masks, argument checks and XLA compilation."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from mmn_tf import layers
from tests.helpers import randomize_weights

DIM = 4
WORDS = tf.random.stateless_normal([9, DIM], [0, 0])


def embed(ids):
    """Vectors with an implicit mask. Padding has a nonzero vector."""
    return keras.layers.Embedding(9, DIM, mask_zero=True, weights=[WORDS.numpy()])(ids)


def add_options_axis(ids):
    return ids[:, None]


def make_features(ids):
    return tf.cast(ids[..., None] > 2, tf.float32)


# Constructor arguments, and the call arguments for two padded id sequences.
CASES = {
    "CharacterCnn": ({"units": 3, "window": 2}, lambda a, b: [a]),
    "CharacterLstm": ({"units": 3}, lambda a, b: [a]),
    "ExactMatch": ({}, lambda a, b: [*map(add_options_axis, (a, b, b))]),
    "FinalStates": ({}, lambda a, b: [embed(a)]),
    "GatedEncoder": ({"dropout": 0.1}, lambda a, b: [embed(a)]),
    "InputProjection": ({"units": 3}, lambda a, b: [WORDS, [a], [make_features(a)]]),
    "Linear": ({"units": 3, "activation": "linear"}, lambda a, b: [embed(a)]),
    "MaskedLogits": ({}, lambda a, b: [tf.cast(a, tf.float32), a > 0]),
    "Match": ({}, lambda a, b: [embed(ids) for ids in (a, 2 * a, 2 * a, a)]),
    "PerspectiveMatching": ({"perspectives": 2}, lambda a, b: [embed(a), embed(b)]),
    "Recurrent": ({"kind": "lstm", "units": 3}, lambda a, b: [embed(a)]),
    "RelevancyFilter": ({}, lambda a, b: [embed(a), embed(b)]),
    "SequenceDropout": ({"rate": 0.5}, lambda a, b: [embed(a)]),
    "SoftSel": ({"return_attention": True}, lambda a, b: [embed(a), embed(b)]),
    "WordLookup": ({}, lambda a, b: [WORDS, a]),
}
POOLING_LAYERS = {"CharacterCnn", "CharacterLstm", "FinalStates", "Match"}
FIRST, SECOND = tf.constant([[1, 2, 3]]), tf.constant([[3, 4]])
every_layer = pytest.mark.parametrize("name", layers.__all__)


def create_layer(name):
    arguments, create_inputs = CASES[name]
    layer = getattr(layers, name)(**arguments)
    layer(*create_inputs(FIRST, SECOND))
    randomize_weights(layer)
    return layer, create_inputs


@every_layer
def test_config_round_trip_and_output_shape(name):
    layer, create_inputs = create_layer(name)
    inputs, restored = create_inputs(FIRST, SECOND), keras.layers.deserialize(keras.layers.serialize(layer))
    restored(*inputs)
    restored.set_weights(layer.get_weights())
    tf.nest.map_structure(np.testing.assert_array_equal, restored(*inputs), layer(*inputs))

    symbolic = layer(*tf.nest.map_structure(lambda x: keras.Input(batch_shape=x.shape, dtype=x.dtype.name), inputs))
    assert [x.shape for x in tf.nest.flatten(symbolic)] == [x.shape for x in tf.nest.flatten(layer(*inputs))]


# CharacterCnn has no mask: padding is one of its characters, and every word has the same number of them.
@pytest.mark.parametrize("name", sorted(set(layers.__all__) - {"CharacterCnn"}))
@pytest.mark.parametrize(
    ("first", "second"),
    [([1, 2, 3, 0, 0], [3, 4, 0]), ([0, 0, 1, 2, 3], [0, 3, 4]), ([0, 1, 0, 2, 3], [3, 0, 4, 0])],
    ids=["right", "left", "interior"],
)
def test_padding_changes_no_output_and_the_implicit_mask_is_propagated(name, first, second):
    layer, create_inputs = create_layer(name)
    inputs, mask = create_inputs(tf.constant([first]), tf.constant([second])), np.array([first]) > 0
    expected, actual = (tf.nest.flatten(layer(*x))[0] for x in (create_inputs(FIRST, SECOND), inputs))
    if name in POOLING_LAYERS:
        assert getattr(actual, "_keras_mask", None) is None
        np.testing.assert_allclose(actual, expected, atol=1e-6)
        return
    np.testing.assert_allclose(np.reshape(actual, (5, -1))[mask[0]], np.reshape(expected, (3, -1)), atol=1e-6)
    if hasattr(inputs[0], "_keras_mask"):
        np.testing.assert_array_equal(actual._keras_mask, mask)


@pytest.mark.parametrize(
    ("name", "invalid", "message"),
    [
        ("CharacterCnn", {"window": 0}, "window must be at least 1; received 0"),
        ("CharacterLstm", {"units": 0}, "units must be at least 1; received 0"),
        ("GatedEncoder", {"dropout": 1}, "dropout rate must be .* received 1"),
        ("InputProjection", {"units": -1}, "units must be at least 1; received -1"),
        ("Linear", {"activation": "rellu"}, "rellu"),
        ("Match", {"dropout": -0.1}, "dropout rate must be .* received -0.1"),
        ("PerspectiveMatching", {"strategies": ["maxx"]}, "one of full, max, mean; received 'maxx'"),
        ("Recurrent", {"kind": "rnn"}, "kind must be one of gru, lstm; received 'rnn'"),
        ("SequenceDropout", {"rate": 1.5}, "dropout rate must be .* received 1.5"),
        ("SoftSel", {"dropout": 2}, "dropout rate must be .* received 2"),
    ],
)
def test_invalid_arguments_are_named(name, invalid, message):
    arguments, create_inputs = CASES[name]
    with pytest.raises(ValueError, match=message):
        getattr(layers, name)(**arguments | invalid)(*create_inputs(FIRST, SECOND))


def test_a_model_of_the_public_layers_fits_with_jit_compile():
    histories = []
    for jit_compile in (False, True):
        keras.utils.set_random_seed(0)
        first, second = (keras.Input((None,), dtype="int32") for _ in range(2))
        a, b = layers.GatedEncoder(0.1)(embed(first)), layers.Linear(DIM)(embed(second))
        selected, (filtered, _) = layers.SoftSel()(a, b), layers.RelevancyFilter()(a, b)
        matched = layers.PerspectiveMatching(1)(filtered, b)
        features = [layers.Match()(selected, a, a, selected), layers.FinalStates()(matched)]
        model = keras.Model([first, second], layers.Linear(1)(features))
        model.compile(keras.optimizers.SGD(0.01), "mse", jit_compile=jit_compile)
        assert model.jit_compile is jit_compile
        inputs = [np.array([[1, 2, 3], [0, 5, 6]]), np.array([[3, 4], [7, 0]])]
        histories.append(model.fit(inputs, np.array([3, -3]), epochs=4, shuffle=False, verbose=0).history["loss"])
    np.testing.assert_allclose(*histories, rtol=1e-4)
    assert histories[1][-1] < histories[1][0]
