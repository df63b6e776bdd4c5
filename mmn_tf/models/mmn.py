"""The Multi-Matching Network (Tang, Cai and Zhuo, AAAI 2019). Numbers in comments are the paper's equations."""

import keras
from keras import KerasTensor

from mmn_tf import layers
from mmn_tf.config import MmnConfig
from mmn_tf.models.embedders import Inputs, create_inputs, embed_with_encoder, embed_with_exact_match, project_states


def build_mmn(config: MmnConfig, vector_width: int) -> keras.Model:
    """Returns a model from a batch to its options' logits, [batch, options]."""
    inputs = create_inputs(config, vector_width)
    if config.encoder:
        scores = _score_with_encoder(config, inputs)
    else:
        embedded, masks = embed_with_exact_match(config, inputs)  # 1
        encoder = layers.GatedEncoder(config.dropout, highway=not config.gate, name="encoder")
        encoded = [encoder(text, mask=mask) for text, mask in zip(embedded, masks, strict=True)]  # 2-4
        scores = _score_by_matching(config, encoded, masks)
    return keras.Model(inputs, layers.MaskedLogits(name="logits")(scores, inputs["offered"]), name="mmn")


def _score_with_encoder(config: MmnConfig, inputs: Inputs) -> KerasTensor:
    """A pretrained encoder replaces eq. 1-4, and the mean of a linear head over an option is added to its score."""
    sequences, masks = embed_with_encoder(config, inputs)
    word_scores = layers.Linear(1, use_bias=False, dtype="float32", name="head")(sequences[-1])
    weights = keras.ops.expand_dims(keras.ops.cast(masks[-1], "float32"), -1)
    scores = keras.ops.sum(word_scores * weights, axis=2) / keras.ops.maximum(keras.ops.sum(weights, axis=2), 1)
    if not config.matching:
        return scores
    for texts in (sequences, masks):
        texts[:2] = (keras.ops.expand_dims(text, 1) for text in texts[:2])  # The options axis.
    return scores + _score_by_matching(config, project_states(config, sequences), masks)


def _score_by_matching(config: MmnConfig, encoded: list[KerasTensor], masks: list[KerasTensor]) -> KerasTensor:
    """Eq. 5-25: returns [batch, options, 1]."""
    (p, q, a), (passage_mask, question_mask, option_token_mask), dropout = encoded, masks, config.dropout

    def soft_sel(name: str, first: KerasTensor, second: KerasTensor, mask: KerasTensor) -> KerasTensor:
        """These are chained. With QPAM's initial sharpness, all would attend to the vector of largest norm."""
        return layers.SoftSel(dropout, return_attention=True, sharpness=0.5, name=name)(first, second, mask)[0]

    def factored_soft_sel(name: str, first: KerasTensor, second: KerasTensor, mask: KerasTensor) -> list[KerasTensor]:
        """Returns the output as (attention, values), the form in which Match is fastest on a long sequence."""
        _, attention = layers.SoftSel(dropout, long_first=True, return_attention=True, name=name)(first, second, mask)
        return [attention, second]

    def match(name: str, *sequences: KerasTensor, mask: KerasTensor) -> KerasTensor:
        return layers.Match(dropout, return_attention=True, name=name)(*sequences, mask=mask)[0]

    def match_evidence(name: str, evidence: KerasTensor) -> KerasTensor:
        attended_evidence = soft_sel(f"{name}_evidence_option", evidence, a, option_token_mask)  # 17
        attended_option = soft_sel(f"{name}_option_evidence", a, evidence, option_token_mask)  # 18
        return match(name, evidence, attended_evidence, a, attended_option, mask=option_token_mask)  # 19

    matches = []
    if config.eam1:
        evidence = soft_sel("eam1_question_passage", q, p, passage_mask)  # 15
        matches.append(match_evidence("eam1", soft_sel("eam1_option_question", a, evidence, question_mask)))  # 16
    if config.eam2:
        attended_question = soft_sel("eam2_option_question", a, q, question_mask)
        matches.append(match_evidence("eam2", soft_sel("eam2_option_passage", attended_question, p, passage_mask)))
    if config.qpam:
        pq = factored_soft_sel("qpam_passage_question", p, q, question_mask)  # 20
        pa = factored_soft_sel("qpam_passage_option", p, a, option_token_mask)  # 21
        matches.append(match("qpam", pq, p, pa, p, mask=passage_mask))  # 22

    hidden = layers.Linear(4 * config.units, "relu", dropout, name="hidden")(matches)  # 23, 24
    return layers.Linear(1, dropout=dropout, use_bias=False, dtype="float32", name="score")(hidden)  # 25
