"""Tokenises training data, with a cache in the data directory."""

import contextlib
import hashlib
import importlib.metadata
from collections.abc import Sequence

from tqdm import tqdm

from mmn_tf.errors import UserError
from mmn_tf.example import Example
from mmn_tf.storage import files
from mmn_tf.tasks import infer_task
from mmn_tf.text import tokenizer
from mmn_tf.text.tokenized_example import TokenizedExample

_MIN_CACHED_TEXTS = 1000  # Tokenising fewer texts is too fast to need a cache file.


def tokenize_all(examples: Sequence[Example]) -> list[TokenizedExample]:
    """Tokenises each distinct text once. The cache key is the texts and spaCy's version."""
    texts = list(dict.fromkeys(text for e in examples for text in (e.passage, e.question, *e.options)))
    digest = hashlib.sha256(importlib.metadata.version("spacy").encode())
    for text in texts:
        digest.update(f"{len(text)} {text}".encode())
    path = files.get_data_directory() / "tokens" / f"{digest.hexdigest()[:32]}.npz"
    tokens = None
    with contextlib.suppress(UserError):  # A missing or corrupt cache is rebuilt.
        tokens = files.decode_text(files.read_arrays(path)["tokens"]).split("\n")
    if tokens is None:
        tokens = [tokenizer.tokenize(text) for text in tqdm(texts, "Tokenising", unit=" texts", delay=2, leave=False)]
        if len(texts) >= _MIN_CACHED_TEXTS:
            files.write_arrays(path, {"tokens": files.encode_text("\n".join(tokens))})
    tokens_by_text = dict(zip(texts, tokens, strict=True))
    return [
        infer_task(example).prepare_for_training(TokenizedExample.from_example(example, tokens_by_text.__getitem__))
        for example in examples
    ]
