"""Extracts one model's probabilities and attention weights for one example."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from mmn_tf.inference.ensemble import Member
from mmn_tf.preprocessing.batching import get_input_specs, split_tokens
from mmn_tf.storage.files import Arrays
from mmn_tf.tasks import TASKS
from mmn_tf.tasks.task import Tensors
from mmn_tf.text.tokenized_example import TokenizedExample


class AttentionOutputs(NamedTuple):
    """Arrays for one example, without the batch axis."""

    probabilities: list[np.ndarray]  # The task's distributions.
    attention: Arrays  # By layer name.
    module_probabilities: Arrays  # By module name: the prediction from that part of the model only.


class AttentionExtractor:
    """Runs a model with additional outputs.

    Args:
        member: The model.
        layer_names: Layers that return the pair (output, attention).
        compute_module_logits: Takes the model's inputs and those layers' outputs, and returns logits by module name.
    """

    def __init__(
        self,
        member: Member,
        layer_names: Iterable[str] = (),
        compute_module_logits: Callable[[Tensors, Tensors], Tensors] = lambda inputs, outputs: {},
    ) -> None:
        config, model, preprocessor = member
        self._task = TASKS[config.task]
        symbolic_outputs = {name: model.get_layer(name).output for name in layer_names}
        extended_model = keras.Model(model.input, {"logits": model.output} | symbolic_outputs)

        def run_model(batch: Tensors) -> tuple[Any, ...]:
            inputs = preprocessor.encode(split_tokens(batch))
            pairs = extended_model(inputs, training=False)
            logits = self._task.flatten_logits(pairs.pop("logits"))
            module_logits = compute_module_logits(inputs, {name: output for name, (output, _) in pairs.items()})
            probabilities, module_probabilities = tf.nest.map_structure(tf.nn.softmax, (logits, module_logits))
            return probabilities, {name: attention for name, (_, attention) in pairs.items()}, module_probabilities

        self._run_model = tf.function(run_model, input_signature=[get_input_specs(self._task)], autograph=False)

    def __call__(self, tokenized: TokenizedExample) -> AttentionOutputs:
        outputs = self._run_model(self._task.collate_texts([tokenized]))
        return AttentionOutputs(*tf.nest.map_structure(lambda x: x.numpy()[0], outputs))
