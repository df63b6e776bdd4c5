"""Model inputs, and the embedders that convert them to one sequence of vectors and one mask for each text.

An embedder is a function rather than a layer, so that it adds no prefix to the paths of its weights.
"""

from typing import NamedTuple

import keras
from keras import KerasTensor

from mmn_tf import layers
from mmn_tf.config import MAX_WORD_BYTES, MmnConfig, ModelConfig
from mmn_tf.layers.word_pooling import WordPooling
from mmn_tf.tasks import TASKS
from mmn_tf.vectors.pretrained_encoder import load_encoder

BACKBONE_NAME = "backbone"  # The layer of a pretrained encoder, and the prefix of its weights.
_LAYOUT_INPUTS = ("positions", "segments", "option_numbers", "word_indices")

type Inputs = dict[str, KerasTensor]


class EmbeddedTexts(NamedTuple):
    """The passage, the question and any options, in that order."""

    sequences: list[KerasTensor]  # [batch, ..., length, dim]
    masks: list[KerasTensor]  # [batch, ..., length], false at padding.


def create_inputs(config: ModelConfig, vector_width: int) -> Inputs:
    """Returns symbolic inputs for the result of `Preprocessor.encode`."""
    task = TASKS[config.task]
    if config.encoder:
        inputs = {"vectors": keras.Input((None, vector_width), name="vectors")}
        inputs |= {name: keras.Input((None,), dtype="int32", name=name) for name in _LAYOUT_INPUTS}
    else:
        inputs = {
            "vectors": keras.Input((vector_width,), name="vectors"),
            "characters": keras.Input((MAX_WORD_BYTES,), dtype="int32", name="characters"),
        }
    for dtype, axes_by_input in (("int32", task.text_axes), ("bool", task.mask_axes)):
        inputs |= {
            name: keras.Input((None,) * len(axes), dtype=dtype, name=name) for name, axes in axes_by_input.items()
        }
    return inputs


def embed_words(config: ModelConfig, inputs: Inputs, character_encoder: keras.Layer | None = None) -> EmbeddedTexts:
    """Embeds each token as its frozen vector, concatenated with the output of any `character_encoder`."""
    words = inputs["vectors"]
    if character_encoder is not None:
        words = keras.layers.Concatenate()([words, character_encoder(inputs["characters"])])
    lookup, texts = layers.WordLookup(name="lookup"), [inputs[name] for name in TASKS[config.task].text_axes]
    return EmbeddedTexts([lookup(words, text) for text in texts], [text > 0 for text in texts])


def embed_with_exact_match(config: MmnConfig, inputs: Inputs) -> EmbeddedTexts:
    """Projects each token's vector, characters and exact-match features (MMN, eq. 1).

    Every text has an options axis, of size 1 for the passage and the question.
    """
    texts = [*(keras.ops.expand_dims(inputs[name], 1) for name in ("passage", "question")), inputs["options"]]
    masks = [text > 0 for text in texts]
    words = [inputs["vectors"]]
    if config.characters:
        words.append(layers.CharacterCnn(config.units, name="characters_cnn")(inputs["characters"]))
    features = layers.ExactMatch(config.exact_match == "each_option", name="exact_match")(*texts)
    projection = layers.InputProjection(2 * config.units, config.dropout, name="projection")
    return EmbeddedTexts(projection(words, texts, features), masks)


def embed_with_encoder(config: ModelConfig, inputs: Inputs) -> EmbeddedTexts:
    """Encodes all texts together with `config.encoder`, and averages the states of each word's pieces."""
    sizes = load_encoder(config.encoder).sizes
    from mmn_tf.models.backbone import Backbone  # Imports KerasHub, which is optional.

    *layout, word_indices = (inputs[name] for name in _LAYOUT_INPUTS)
    states = Backbone(sizes, "options" in inputs, name=BACKBONE_NAME)(inputs["vectors"], *layout)
    texts = [inputs[name] for name in TASKS[config.task].text_axes]
    return EmbeddedTexts(WordPooling(name="pooling")(states, word_indices, texts), [text > 0 for text in texts])


def project_states(config: ModelConfig, sequences: list[KerasTensor]) -> list[KerasTensor]:
    """Gives a pretrained encoder's states the size of a recurrent layer's, and about their initial scale."""
    projection = layers.Linear(2 * config.units, dropout=config.dropout, name="projection")
    layer_norm = keras.layers.LayerNormalization(gamma_initializer=keras.initializers.Constant(0.2), name="norm")
    return [layer_norm(projection(sequence)) for sequence in sequences]
