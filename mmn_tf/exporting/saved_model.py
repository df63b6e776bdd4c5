"""Writes a SavedModel that depends only on TensorFlow."""

from pathlib import Path

import tensorflow as tf

from mmn_tf.errors import UserError
from mmn_tf.exporting import manifest
from mmn_tf.exporting.signatures import Signatures
from mmn_tf.inference.ensemble import Ensemble
from mmn_tf.ops.backend import use_export_kernels
from mmn_tf.storage import files


def export_saved_model(ensemble: Ensemble, output: Path) -> None:
    """Writes to a temporary directory and renames it to `output`, so a failure preserves an earlier export."""
    root, signatures = tf.Module(), Signatures(ensemble)
    root.tokenizer = signatures.tokenizer
    root.preprocessors = [member.preprocessor for member in ensemble.members]
    root.weights = [weight.value for member in ensemble.members for weight in member.model.weights]
    with use_export_kernels():
        functions = signatures.trace_functions()
    with files.create_temporary_path(output) as new_directory, files.create_temporary_path(output) as old_directory:
        try:
            tf.saved_model.save(root, str(new_directory), functions)
        except tf.errors.OpError as error:
            raise UserError(
                f"{output}: cannot be written ({error.message.splitlines()[-1].split('; ')[-1]})"
            ) from error
        manifest.write_manifest(new_directory)
        manifest.check_replaceable(output)
        if output.exists():
            output.rename(old_directory)
        new_directory.rename(output)
