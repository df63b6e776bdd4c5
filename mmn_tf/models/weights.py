"""Loads a run's trainable weights, and assigns them to a model by name."""

import keras

from mmn_tf.errors import UserError
from mmn_tf.models.embedders import BACKBONE_NAME
from mmn_tf.runs import Run
from mmn_tf.storage.differences import decode_differences
from mmn_tf.storage.files import Arrays, read_arrays
from mmn_tf.vectors.pretrained_encoder import load_encoder


def load_weights(run: Run) -> Arrays:
    """Returns all of the run's weights, including those that it stores as differences from its base encoder."""
    weights = run.read_weights()
    if not run.differences_path.exists():
        return weights
    encoder = load_encoder(run.config.model.encoder, run.vectors_checksum)
    from mmn_tf.models.backbone import read_base_weights

    differences = read_arrays(run.differences_path)
    return decode_differences(differences, read_base_weights(encoder), run.differences_path) | weights


def set_weights(model: keras.Model, arrays: Arrays, source: object = "the weights") -> None:
    """Assigns every weight, or none. `source` names the arrays in the error message."""
    expected_shapes = {weight.path: tuple(weight.shape) for weight in model.trainable_weights}
    for name in sorted(expected_shapes.keys() | arrays.keys()):
        if name not in arrays or name not in expected_shapes:
            raise UserError(f"{source}: weight {name!r} is {'not in the model' if name in arrays else 'missing'}")
        if arrays[name].shape != expected_shapes[name]:
            raise UserError(
                f"{source}: weight {name!r} has shape {arrays[name].shape}; expected {expected_shapes[name]}"
            )
    for weight in model.trainable_weights:
        weight.assign(arrays[weight.path])


def set_base_weights(model: keras.Model, encoder_source: str) -> None:
    """Assigns the pretrained weights of the encoder, and leaves the layers above it as they were initialised."""
    from mmn_tf.models.backbone import read_base_weights

    set_weights(model.get_layer(BACKBONE_NAME), read_base_weights(load_encoder(encoder_source)), encoder_source)


def check_weight_names(model: keras.Model, rebuilt_model: keras.Model) -> None:
    """Raises UserError unless two builds of one config have the same, distinct weight names."""
    names, rebuilt_names = ([weight.path for weight in each.trainable_weights] for each in (model, rebuilt_model))
    for name in names:
        if rebuilt_names.count(name) != 1:
            raise UserError(f"weight {name!r} has a generated or duplicate name; give its layer a unique `name`")
