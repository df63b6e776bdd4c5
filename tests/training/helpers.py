import tensorflow as tf

from mmn_tf.datasets.sources import read_examples
from mmn_tf.preprocessing import batching
from mmn_tf.preprocessing.loading import create_preprocessor
from mmn_tf.preprocessing.token_cache import tokenize_all
from mmn_tf.training.batches import TrainingData
from mmn_tf.training.trainer import Trainer
from mmn_tf.vectors.loading import load_vectors


def create_trainer(model_config, config, replica_count=1, example_count=6, **options):
    vectors, examples = load_vectors("sample"), read_examples("sample:dev", model_config.task)[:example_count]
    data = TrainingData(tokenize_all(examples), vectors, model_config, config)
    strategy = tf.distribute.get_strategy()
    if replica_count == 2:
        strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"], tf.distribute.ReductionToOneDevice())
    return Trainer(data, create_preprocessor(model_config, vectors), strategy, **options)


def encode_examples(trainer, examples):
    """The model's inputs as prediction builds them, without the training pipeline."""
    texts = batching.split_tokens(tf.nest.map_structure(tf.constant, trainer.data.task.collate_texts(examples)))
    return trainer.preprocessor.encode(texts)
