"""Creates the preprocessors of models."""

from collections.abc import Iterable

from mmn_tf.config import ModelConfig
from mmn_tf.preprocessing.piece_preprocessor import PiecePreprocessor
from mmn_tf.preprocessing.preprocessor import Preprocessor
from mmn_tf.preprocessing.word_preprocessor import VectorTable, WordPreprocessor
from mmn_tf.runs import Run
from mmn_tf.vectors.loading import find_vectors
from mmn_tf.vectors.pretrained_encoder import load_encoder
from mmn_tf.vectors.word_vectors import WordVectors


def create_preprocessor(config: ModelConfig, vectors: WordVectors) -> Preprocessor:
    if config.encoder:
        return PiecePreprocessor(config, load_encoder(config.encoder))
    return WordPreprocessor(config, VectorTable(vectors))


def load_preprocessors(runs: Iterable[Run]) -> list[Preprocessor]:
    """Returns one preprocessor for each run. Runs with the same word vectors share one table."""
    tables: dict[str, VectorTable] = {}
    preprocessors: list[Preprocessor] = []
    for run in runs:
        if source := run.config.model.encoder:
            preprocessors.append(PiecePreprocessor(run.config.model, load_encoder(source, run.vectors_checksum)))
            continue
        if run.vectors_checksum not in tables:
            tables[run.vectors_checksum] = VectorTable(find_vectors(run.config.vectors, run.vectors_checksum))
        preprocessors.append(WordPreprocessor(run.config.model, tables[run.vectors_checksum]))
    return preprocessors
