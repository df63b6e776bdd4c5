"""Copies a run into the package as a pretrained model: python -m experiments.publish NAME RUN

An encoder's weights are quantised, so score the copy rather than the run.
"""

import shutil
from pathlib import Path

import numpy as np
from absl import app

from mmn_tf.runs import PRETRAINED_DIRECTORY, Run
from mmn_tf.runtime import start_tensorflow
from mmn_tf.storage import files
from mmn_tf.storage.differences import encode_differences
from mmn_tf.vectors.pretrained_encoder import load_encoder


def publish_run(run: Run, output_directory: Path) -> None:
    output_directory.mkdir(exist_ok=True)
    for name in ("run.json", "result.json"):
        shutil.copy(run.directory / name, output_directory)
    published_run, weights = Run.find(output_directory), run.read_weights()
    if run.config.model.encoder:
        start_tensorflow()
        from mmn_tf.models.backbone import read_base_weights

        base_weights = read_base_weights(load_encoder(run.config.model.encoder, run.vectors_checksum))
        differences = encode_differences(weights, base_weights)
        np.savez_compressed(published_run.differences_path, allow_pickle=False, **differences)
        weights = {name: weight for name, weight in weights.items() if name not in base_weights}
    files.write_arrays(published_run.weights_path, weights)


if __name__ == "__main__":
    app.run(lambda argv: publish_run(Run.find(argv[2]), PRETRAINED_DIRECTORY / argv[1]))
