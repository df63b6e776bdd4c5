"""The baseline of Loh's report on MPCM (Stanford CS224N), section 3.2."""

import keras

from mmn_tf import layers
from mmn_tf.config import BilstmConfig
from mmn_tf.models.embedders import create_inputs, embed_words


def build_bilstm(config: BilstmConfig, vector_width: int) -> keras.Model:
    """Returns a model from a batch to `start` and `end` logits, for passages of up to `config.passage_cut` tokens."""
    inputs = create_inputs(config, vector_width)
    (p, q), (passage_mask, question_mask) = embed_words(config, inputs)
    final_states = layers.FinalStates(name="final_states")
    context = layers.Recurrent("lstm", config.units, config.dropout, name="context")
    states = [final_states(context(x, mask=mask), mask=mask) for x, mask in ((p, passage_mask), (q, question_mask))]

    def predict(name: str) -> keras.KerasTensor:
        score = layers.Linear(config.passage_cut, dropout=config.dropout, use_bias=False, name=f"{name}_score")
        return layers.MaskedLogits(name=name)(score(states), passage_mask)

    return keras.Model(inputs, {"start": predict("start"), "end": predict("end")}, name="bilstm")
