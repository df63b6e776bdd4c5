"""A tiny random BERT model in Hugging Face's file format."""

import json
import string

import numpy as np
from safetensors.numpy import save_file

from mmn_tf.datasets.synthetic import list_vocabulary

HIDDEN_DIM, HEAD_COUNT, LAYER_COUNT, MAX_POSITIONS = 16, 2, 2, 48


def list_pieces():
    """Every second word of the sample data is one piece, and the others are split."""
    characters = [*string.ascii_lowercase, *string.digits]
    words = sorted({word.lower() for word in list_vocabulary()})
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *string.punctuation, *characters, *words[::2]]
    pieces += [f"##{text}" for text in characters] + [text for word in words for text in (word[:3], f"##{word[3:]}")]
    return [piece for piece in dict.fromkeys(pieces) if piece != "##"]


def write_encoder(directory, seed=0):
    rng, pieces, dim = np.random.default_rng(seed), list_pieces(), HIDDEN_DIM
    shapes = {"embeddings.LayerNorm": (dim,), "pooler.dense": (dim, dim)}
    for index in range(LAYER_COUNT):
        layer_shapes = {f"attention.self.{name}": (dim, dim) for name in ("query", "key", "value")}
        layer_shapes |= {"attention.output.dense": (dim, dim), "attention.output.LayerNorm": (dim,)}
        layer_shapes |= {
            "intermediate.dense": (2 * dim, dim),
            "output.dense": (dim, 2 * dim),
            "output.LayerNorm": (dim,),
        }
        shapes |= {f"encoder.layer.{index}.{name}": shape for name, shape in layer_shapes.items()}
    weights = {f"{name}.weight": rng.normal(len(shape) == 1, 0.2, shape) for name, shape in shapes.items()}
    weights |= {f"{name}.bias": rng.normal(0, 0.1, shape[0]) for name, shape in shapes.items()}
    for name, row_count in {"word": len(pieces), "position": MAX_POSITIONS, "token_type": 2}.items():
        weights[f"embeddings.{name}_embeddings.weight"] = rng.normal(0, 0.5, (row_count, dim))
    config = {
        "model_type": "bert",
        "vocab_size": len(pieces),
        "hidden_size": dim,
        "intermediate_size": 2 * dim,
        "num_attention_heads": HEAD_COUNT,
        "num_hidden_layers": LAYER_COUNT,
        "max_position_embeddings": MAX_POSITIONS,
    }
    directory.mkdir()
    save_file({name: array.astype(np.float32) for name, array in weights.items()}, directory / "model.safetensors")
    (directory / "config.json").write_text(json.dumps(config))
    (directory / "tokenizer_config.json").write_text(json.dumps({"do_lower_case": True}))
    (directory / "vocab.txt").write_text("\n".join(pieces) + "\n")
    return directory
