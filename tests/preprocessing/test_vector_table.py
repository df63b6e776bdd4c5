import numpy as np
import pytest
import tensorflow as tf

from mmn_tf.ops.backend import use_export_kernels
from mmn_tf.preprocessing import vector_table
from mmn_tf.vectors.word_vectors import WordVectors


@pytest.mark.parametrize(("max_float32_bytes", "tolerance"), [(2**24, 0), (0, 0.02)])
def test_exported_table_matches_the_numpy_table(max_float32_bytes, tolerance, tmp_path, monkeypatch):
    monkeypatch.setattr(vector_table, "_MAX_FLOAT32_BYTES", max_float32_bytes)
    monkeypatch.setattr(vector_table, "_REFINED_ROW_COUNT", 100)
    rng = np.random.default_rng(0)
    values = rng.normal(size=(1000, 100)).astype(np.float32)
    values[:, 0] *= 50  # One large column must not reduce the precision of the others.
    values[:, 1] = values[2] = 0
    words, rows = [f"wörd{index}" for index in range(1000)], rng.permutation(1000).astype(np.int32)
    table = vector_table.VectorTable(WordVectors(words, rows, values))
    queries = tf.constant([*words, "WÖRD7", "unknown", ""])
    expected = np.concatenate([values[rows], values[rows[7:8]], np.zeros((2, 100))])
    np.testing.assert_array_equal(table.look_up(queries, "zero"), expected)

    with use_export_kernels():
        look_up = tf.function(lambda words: table.look_up(words, "zero"), autograph=False)
        signature = look_up.get_concrete_function(tf.TensorSpec([None], tf.string))
    tf.saved_model.save(table, str(tmp_path), signature)
    exported = tf.saved_model.load(str(tmp_path))
    [actual] = exported.signatures["serving_default"](words=queries).values()
    assert (np.abs(actual - expected) <= tolerance * values.std(0)).all()
    precise_count = (np.abs(actual - expected) <= tolerance / 100 * values.std(0)).all(1)[:1000].sum()
    assert precise_count == (101 if tolerance else 1000)  # The refined rows, and the row of zeros.
    byte_count = sum(path.stat().st_size for path in tmp_path.glob("variables/*")) - table.oov_vectors.numpy().nbytes
    assert (byte_count < values.nbytes / 3) == (tolerance > 0)
