import dataclasses
import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from mmn_tf.config import CHOICE, SPAN, BilstmConfig, MmnConfig, MpcmConfig, TrainingConfig
from mmn_tf.datasets.sources import read_examples
from mmn_tf.example import Example
from mmn_tf.preprocessing.batching import TOKENS_PER_EXAMPLE, BucketBatchSampler
from mmn_tf.preprocessing.token_cache import tokenize_all
from mmn_tf.text import tokenizer
from mmn_tf.text.tokenized_example import TokenizedExample
from mmn_tf.training.batches import TrainingData
from mmn_tf.vectors.loading import load_vectors

VECTORS = load_vectors("sample")


def create_example(length):
    return TokenizedExample.from_example(
        Example(length, "a " * (length - 1) + "z", "Why?", answers=("z",), answer_start=2 * length - 2)
    )


@pytest.mark.parametrize("seed", range(5))
def test_each_example_is_in_one_batch_of_bounded_size(seed):
    rng = np.random.default_rng(seed)
    lengths = np.array([5000, *rng.integers(1, 900, 200)])
    batches = BucketBatchSampler([create_example(length) for length in lengths], 8).build_batches(rng)
    assert sorted(itertools.chain(*batches)) == list(range(len(lengths)))
    assert [0] in batches
    assert all(len(b) <= 8 and len(b) * lengths[b].max() <= 8 * TOKENS_PER_EXAMPLE for b in batches if b != [0])
    assert sum(len(batch) * lengths[batch].max() for batch in batches) < 1.15 * lengths.sum()


def test_order_changes_each_epoch_and_resumes_at_any_step():
    examples = tokenize_all(read_examples("sample:dev", CHOICE)[:20])
    data = TrainingData(examples, VECTORS, MmnConfig(), TrainingConfig(batch_size=20, practice_steps=3))

    def list_batches(first, last):
        return [batch.examples for batch in itertools.islice(data.iterate_batches(first), last - first)]

    batches = list_batches(0, 6)
    assert [set(batch) == set(examples) for batch in batches] == [False] * 3 + [True] * 3
    assert len(set(map(tuple, batches))) == 6
    assert all(list_batches(first, 6) == batches[first:] for first in range(6))


def test_examples_are_dropped_only_with_passage_cut():
    examples = [create_example(200), create_example(201)]
    for model, targets in ((MpcmConfig(), [[199, 199], [200, 200]]), (BilstmConfig(), [[199, 199]])):
        assert TrainingData(examples, VECTORS, model, TrainingConfig()).targets.tolist() == targets


def test_token_cache_is_reused_and_rebuilt_if_stale_or_corrupt(data_dir, monkeypatch):
    examples = read_examples("sample:train", SPAN)
    expected = [TokenizedExample.from_example(example) for example in examples]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(tokenize_all, [examples] * 2)) == [expected] * 2
    (cache,) = data_dir.glob("tokens/*")
    with monkeypatch.context() as patched:
        patched.setattr(tokenizer, "tokenize", lambda text: pytest.fail("tokenised again"))
        assert tokenize_all(examples) == expected
    cache.write_bytes(cache.read_bytes()[:-50])
    assert tokenize_all(examples) == expected
    assert tokenize_all([dataclasses.replace(examples[0], passage="New!"), *examples[1:]])[0].passage == "New !"


def test_sample_labels_are_balanced_and_depend_on_passage():
    examples = read_examples("sample:train", CHOICE)
    assert all(option in example.passage for example in examples for option in example.options)
    assert np.bincount([example.label for example in examples]).max() < 0.28 * len(examples)
    assert not {e.passage for e in examples} & {e.passage for e in read_examples("sample:test", CHOICE)}
