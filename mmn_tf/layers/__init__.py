"""Keras layers. Sequences are shaped [batch, ..., length, dim], and their masks are false at padding.

Between batch and length there may be an options axis. A text common to all options has size 1 there and is broadcast,
so anything that depends only on it is computed once.
"""

from mmn_tf.layers.characters import CharacterCnn, CharacterLstm
from mmn_tf.layers.dropout import SequenceDropout
from mmn_tf.layers.exact_match import ExactMatch
from mmn_tf.layers.final_states import FinalStates
from mmn_tf.layers.gated_encoder import GatedEncoder
from mmn_tf.layers.input_projection import InputProjection
from mmn_tf.layers.linear import Linear
from mmn_tf.layers.lookup import WordLookup
from mmn_tf.layers.masked_logits import MaskedLogits
from mmn_tf.layers.match import Match
from mmn_tf.layers.perspective_matching import PerspectiveMatching
from mmn_tf.layers.recurrent import Recurrent
from mmn_tf.layers.relevancy_filter import RelevancyFilter
from mmn_tf.layers.soft_sel import SoftSel

__all__ = [
    "CharacterCnn",
    "CharacterLstm",
    "ExactMatch",
    "FinalStates",
    "GatedEncoder",
    "InputProjection",
    "Linear",
    "MaskedLogits",
    "Match",
    "PerspectiveMatching",
    "Recurrent",
    "RelevancyFilter",
    "SequenceDropout",
    "SoftSel",
    "WordLookup",
]
