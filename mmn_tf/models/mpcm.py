"""Multi-Perspective Context Matching (Wang, Mi, Hamza and Florian 2016, arXiv:1612.04211)."""

import keras
from keras import KerasTensor

from mmn_tf import layers
from mmn_tf.config import MpcmConfig
from mmn_tf.models.embedders import (
    EmbeddedTexts,
    Inputs,
    create_inputs,
    embed_with_encoder,
    embed_words,
    project_states,
)

_OUTPUTS = ("start", "end")


def build_mpcm(config: MpcmConfig, vector_width: int) -> keras.Model:
    """Returns a model from a batch to `start` and `end` logits, each [batch, passage length]."""
    inputs = create_inputs(config, vector_width)
    if config.encoder:
        scores, passage_mask = _score_with_encoder(config, inputs)
    else:
        sequences, masks = _encode_context(config, inputs)
        scores, passage_mask = _score_by_matching(config, sequences, masks), masks[0]
    logits = {name: layers.MaskedLogits(name=name)(scores[name], passage_mask) for name in _OUTPUTS}
    return keras.Model(inputs, logits, name="mpcm")


def _score_with_encoder(config: MpcmConfig, inputs: Inputs) -> tuple[dict[str, KerasTensor], KerasTensor]:
    """A pretrained encoder replaces `_encode_context`, and a linear head adds to each score. Also returns the mask."""
    sequences, masks = embed_with_encoder(config, inputs)
    scores = {name: layers.Linear(1, dtype="float32", name=f"{name}_head")(sequences[0]) for name in _OUTPUTS}
    if config.matching:
        matching_scores = _score_by_matching(config, project_states(config, sequences), masks)
        scores = {name: scores[name] + matching_scores[name] for name in _OUTPUTS}
    return scores, masks[0]


def _encode_context(config: MpcmConfig, inputs: Inputs) -> EmbeddedTexts:
    # Word representation
    character_encoder = layers.CharacterLstm(config.units, name="characters_lstm") if config.characters else None
    (p, q), (passage_mask, question_mask) = embed_words(config, inputs, character_encoder)

    # Filter
    if config.filter:
        p, _ = layers.RelevancyFilter(name="filter")(p, q, question_mask)

    # Context representation
    context = layers.Recurrent("lstm", config.units, config.dropout, name="context")
    return EmbeddedTexts([context(p, mask=passage_mask), context(q, mask=question_mask)], [passage_mask, question_mask])


def _score_by_matching(
    config: MpcmConfig, sequences: list[KerasTensor], masks: list[KerasTensor]
) -> dict[str, KerasTensor]:
    """Returns the `start` and `end` scores, each [batch, passage length, 1]."""
    (p, q), (passage_mask, question_mask), units, dropout = sequences, masks, config.units, config.dropout

    # Multi-perspective context matching
    is_enabled = {"full": config.full_matching, "max": config.max_matching, "mean": config.mean_matching}
    strategies = [name for name in is_enabled if is_enabled[name]]
    matching = layers.PerspectiveMatching(
        config.perspectives, strategies, config.join_directions, dropout, name="matching"
    )
    matched = matching(p, q, question_mask, passage_mask=passage_mask)

    # Aggregation
    if config.aggregation:
        matched = layers.Recurrent("lstm", units, dropout, name="aggregation")(matched, mask=passage_mask)

    # Prediction
    def predict(name: str) -> KerasTensor:
        hidden = matched
        if config.prediction_units:
            hidden = layers.Linear(config.prediction_units, "tanh", dropout, name=f"{name}_hidden")(matched)
        return layers.Linear(1, dropout=dropout, use_bias=False, dtype="float32", name=f"{name}_score")(hidden)

    return {name: predict(name) for name in _OUTPUTS}
