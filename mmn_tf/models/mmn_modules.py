"""MMN's prediction from a single matching module."""

from collections.abc import Mapping

import keras
import tensorflow as tf

from mmn_tf.ops.masking import make_mean_weights

MODULES = {"eam1": "EAM-I", "eam2": "EAM-II", "qpam": "QPAM"}  # The paper's name of each `Match` layer.


def compute_module_logits(
    model: keras.Model, matches: Mapping[str, tf.Tensor], option_mask: tf.Tensor
) -> dict[str, tf.Tensor]:
    """For each module, computes eq. 23-25 with every other module's output replaced by its mean over the options."""
    mean_weights = make_mean_weights(option_mask, model.compute_dtype)[..., None]
    means = {name: tf.reduce_sum(x * mean_weights, 1, keepdims=True) for name, x in matches.items()}

    def compute_logits(selected_name: str) -> tf.Tensor:
        x = [matches[name] if name == selected_name else means[name] for name in MODULES if name in matches]
        for name in ("hidden", "score"):
            x = model.get_layer(name)(x, training=False)
        return model.get_layer("logits")(x, option_mask)

    return {name: compute_logits(name) for name in matches}
