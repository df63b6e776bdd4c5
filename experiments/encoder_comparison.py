"""Compares backbones and heads on one short budget: python -m experiments.encoder_comparison [VARIANT...]

Each variant trains with the recipe of mpcm-squad2-encoder, shortened and on SQuAD 1.1. Running it again resumes it.
Writes experiments/results/encoder_comparison/VARIANT.json.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from absl import app, flags

import mmn_tf
from experiments.markdown import RESULTS, ROOT
from mmn_tf.example import Example
from mmn_tf.runs import Run
from mmn_tf.runtime import start_tensorflow
from mmn_tf.storage import files

VARIANTS: dict[str, dict[str, Any]] = {
    "full": {},
    "linear_head": {"matching": False},
    "sentence_encoder": {"encoder": "sentence-transformers/all-MiniLM-L6-v2@1110a243fdf4706b3f48f1d95db1a4f5529b4d41"},
}
SHORT_RECIPE = {
    "flagfile": ROOT / "experiments" / "mpcm_squad2_encoder.flags",
    "train_data": "squad:train",
    "epochs": 0.03,
    "warmup_steps": 20,
    "mismatch_rate": 0.0,
    "casual_question_rate": 0.0,
}
_DEV_STRIDE = 8


def train_variant(run_directory: Path, settings: dict[str, Any], dev_examples: Sequence[Example]) -> dict[str, Any]:
    scores = mmn_tf.train(run_directory, dev_data=dev_examples, **settings)
    run = Run.find(run_directory)
    model, training = run.config.model, files.read_json(run.result_path)
    return {"encoder": model.encoder, "matching": model.matching, "scores": scores, "training": training}


def _main(argv: list[str]) -> None:
    if unknown_names := set(argv[1:]) - VARIANTS.keys():
        raise app.UsageError(f"a variant must be one of {', '.join(VARIANTS)}; received {min(unknown_names)}")
    start_tensorflow()
    dev_examples = mmn_tf.read_examples("squad:dev")[::_DEV_STRIDE]
    for name in argv[1:] or VARIANTS:
        run_directory = Path(flags.FLAGS.runs) / "encoder_comparison" / name
        result = train_variant(run_directory, SHORT_RECIPE | VARIANTS[name], dev_examples)
        files.write_json(RESULTS / "encoder_comparison" / f"{name}.json", result, indent=1)


if __name__ == "__main__":
    flags.DEFINE_string("runs", "runs", "Parent of the run directories.")
    app.run(_main)
