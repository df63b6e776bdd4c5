"""Computes the outputs of `--teacher` on the training data, and caches them in the run directory."""

import dataclasses
import hashlib
from collections.abc import Sequence

import numpy as np
from tqdm import tqdm

from mmn_tf.errors import UserError
from mmn_tf.inference.ensemble import Ensemble
from mmn_tf.inference.reader import Reader
from mmn_tf.models.weights import load_weights
from mmn_tf.runs import Run
from mmn_tf.storage import files
from mmn_tf.text.tokenized_example import TokenizedExample
from mmn_tf.training.teacher_outputs import SPAN_CLASS_COUNT, TeacherOutputs


class TeacherCache:
    """The file `teacher.npz` of `run`: the arrays of `TeacherOutputs`, and a checksum of the data and the teacher."""

    def __init__(self, run: Run) -> None:
        self.path, self._teacher = run.directory / "teacher.npz", Run.find(run.config.teacher)
        task, teacher_task = run.config.model.task, self._teacher.config.model.task
        if teacher_task != task:
            raise UserError(
                f"--teacher={run.config.teacher}: is a {teacher_task} model; "
                f"--model={run.config.model.name} needs a {task} model"
            )
        digest = hashlib.sha256(run.data_checksum.encode())
        for _, weight in sorted(load_weights(self._teacher).items()):
            digest.update(weight.tobytes())
        self._checksum = digest.hexdigest()

    def get_outputs(self, examples: Sequence[TokenizedExample]) -> TeacherOutputs:
        """Returns the cached outputs, or else computes them. `examples` is the run's training data."""
        if not self.path.exists():
            return compute_teacher_outputs(self._teacher, examples)
        arrays = files.read_arrays(self.path)
        if (
            arrays.keys() != {"checksum", *TeacherOutputs._fields}
            or files.decode_text(arrays.pop("checksum")) != self._checksum
        ):
            raise UserError(
                f"{self.path}: was not computed from this data and the current weights of {self._teacher.directory}; "
                "restore those weights, or delete this file to continue with the current ones"
            )
        return TeacherOutputs(**arrays)

    def save(self, outputs: TeacherOutputs) -> None:
        if not self.path.exists():
            files.write_arrays(self.path, outputs._asdict() | {"checksum": files.encode_text(self._checksum)})


def compute_teacher_outputs(teacher: Run, examples: Sequence[TokenizedExample]) -> TeacherOutputs:
    """A teacher that cannot abstain has no output for an unanswerable question."""
    reader = Reader(Ensemble.load([dataclasses.replace(teacher, calibration=None)]))
    k = max(len(tokenized.options) for tokenized in examples) or SPAN_CLASS_COUNT

    def convert_row(_: TokenizedExample, row: files.Arrays) -> TeacherOutputs:
        probabilities = np.stack([row[name] for name in reader.task.distribution_names])
        return TeacherOutputs.from_probabilities(probabilities[None], k, teacher.can_abstain)

    results = reader.map_outputs(convert_row, (tokenized.example for tokenized in examples))
    rows = [row for _, row in tqdm(results, "Running the teacher", len(examples), leave=False, disable=None)]
    outputs = TeacherOutputs(*map(np.concatenate, zip(*rows, strict=True)))
    return outputs.mask_rows([each.example.is_impossible and not teacher.can_abstain for each in examples])
