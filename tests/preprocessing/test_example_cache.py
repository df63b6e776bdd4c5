import shutil

import pytest

from mmn_tf.datasets import sources
from mmn_tf.preprocessing import example_cache
from mmn_tf.records.read_options import DEFAULT_READ_OPTIONS
from tests.helpers import EXAMPLES


@pytest.mark.parametrize(
    ("data", "task", "source", "destination"),
    [
        ("race:train", "choice", "race/middle/1.txt", "RACE/train/middle/1.txt"),
        ("squad:train", "span", "squad.json", "squad/train-v1.1.json"),
    ],
)
def test_cache_is_used_until_the_data_or_the_code_changes(data, task, source, destination, data_dir, monkeypatch):
    path, read_examples, reads = data_dir / destination, sources.read_examples, []
    path.parent.mkdir(parents=True)
    shutil.copy(EXAMPLES / source, path)
    monkeypatch.setattr(sources, "read_examples", lambda *arguments: reads.append(1) or read_examples(*arguments))

    def count_reads():
        actual = example_cache.read_cached_examples(data, task, "train", DEFAULT_READ_OPTIONS)
        assert actual == read_examples(data, task)
        return len(reads)

    assert [count_reads(), count_reads()] == [1, 1]
    path.write_text(path.read_text("utf-8").replace("?", "??"), "utf-8")
    assert [count_reads(), count_reads()] == [2, 2]
    monkeypatch.setattr(example_cache, "_compute_code_checksum", lambda: "another version")
    assert [count_reads(), count_reads()] == [3, 3]
    [cache_path] = data_dir.glob("examples/*")
    cache_path.write_bytes(cache_path.read_bytes()[:100])
    assert [count_reads(), count_reads()] == [4, 4]
    shutil.rmtree(cache_path.parent)
    cache_path.parent.touch()  # A file, so no cache can be written.
    assert [count_reads(), count_reads()] == [5, 6]
