"""Measures which inputs and modules an MMN depends on: python -m experiments.diagnose MODEL

Writes experiments/results/diagnosis/latest.json, which `make report` reads.
"""

import dataclasses
import random
from collections.abc import Sequence

import numpy as np
from absl import app

import mmn_tf
from experiments.markdown import RESULTS
from mmn_tf.config import CHOICE
from mmn_tf.datasets.sources import read_examples
from mmn_tf.example import Example
from mmn_tf.explanation.mmn import MmnExplainer
from mmn_tf.models.mmn_modules import MODULES
from mmn_tf.preprocessing.token_cache import tokenize_all
from mmn_tf.runs import Run
from mmn_tf.storage import files
from mmn_tf.tasks.choice.graph_decoder import decode_option


def diagnose_model(model: str) -> dict[str, dict[str, float]]:
    """The loss and the accuracy, without dropout, on each kind of input and for each module alone."""
    config, reader, rng = Run.find(model).config, mmn_tf.load(model), random.Random(0)
    train, dev = read_examples(config.train_data, CHOICE), read_examples(config.dev_data, CHOICE)

    def evaluate_examples(examples: Sequence[Example]) -> dict[str, float]:
        return _compute_loss_and_accuracy(
            examples, [answer.as_record()["probabilities"] for _, answer in reader.stream(examples)]
        )

    def randomize_field(field: str) -> list[Example]:
        return [dataclasses.replace(example, **{field: getattr(rng.choice(dev), field)}) for example in dev]

    result = {
        "Training questions, as many as dev has": evaluate_examples(rng.sample(train, len(dev))),
        "Dev": evaluate_examples(dev),
        "Dev, each with a random other question": evaluate_examples(randomize_field("question")),
        "Dev, each with a random other passage": evaluate_examples(randomize_field("passage")),
    }
    extract_attention = MmnExplainer(reader.ensemble.members[0]).extract_attention
    outputs = [extract_attention(example).module_probabilities for example in tokenize_all(dev)]
    return result | {
        f"Dev, {MODULES[name]} alone": _compute_loss_and_accuracy(dev, [each[name] for each in outputs])
        for name in outputs[0]
    }


def _compute_loss_and_accuracy(examples: Sequence[Example], probabilities: Sequence[np.ndarray]) -> dict[str, float]:
    pairs = [(example.label, each) for example, each in zip(examples, probabilities, strict=True)]
    return {
        "loss": -float(np.mean([np.log(each[label]) for label, each in pairs])),
        "accuracy": 100 * float(np.mean([decode_option(np.float32(each)) == label for label, each in pairs])),
    }


if __name__ == "__main__":
    app.run(lambda argv: files.write_json(RESULTS / "diagnosis" / "latest.json", diagnose_model(argv[1]), indent=1))
