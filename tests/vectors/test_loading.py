import functools
import hashlib
import http.server
import threading
import zipfile

import numpy as np
import pytest
import spacy
import tensorflow as tf

from mmn_tf.config import MmnConfig, MpcmConfig
from mmn_tf.errors import UserError
from mmn_tf.preprocessing.loading import create_preprocessor
from mmn_tf.vectors import spacy_vectors
from mmn_tf.vectors.loading import DEFAULT_VECTORS, find_vectors, load_vectors

GLOVE = 'cat 1 2\n. . . 3 4\n" 5 6\nnull 7 8\nCat 9 10\nto me@example.org 11 12\n'
EXPECTED = {"cat": [1, 2], ". . .": [3, 4], '"': [5, 6], "null": [7, 8], "Cat": [9, 10], "to me@example.org": [11, 12]}


def convert_to_dict(vectors):
    return dict(zip(vectors.words, vectors.table[vectors.rows].tolist(), strict=True))


@pytest.fixture
def glove(data_dir):
    (data_dir / "glove.txt").write_text(GLOVE)
    return data_dir / "glove.txt"


@pytest.mark.parametrize("text", [GLOVE, "\ufeff" + GLOVE.replace("\n", " \r\n\r\n"), "6 2\n" + GLOVE])
def test_text_and_zip_files(text, glove):
    glove.write_bytes(text.encode())
    with zipfile.ZipFile(glove.with_suffix(".zip"), "w") as archive:
        archive.writestr("glove.50d.txt", "dog 1")
        archive.write(glove, "glove.300d.txt")
    assert (
        convert_to_dict(load_vectors(str(glove)))
        == convert_to_dict(load_vectors(str(glove.with_suffix(".zip"))))
        == EXPECTED
    )


@pytest.mark.parametrize("line", ["dog 1", "dog 1 x", "dog 1 nan"])
def test_invalid_line_error_has_line_number(line, glove):
    glove.write_text(GLOVE + line)
    with pytest.raises(UserError, match=r"glove\.txt: line 7"):
        load_vectors(str(glove))


def test_edit_invalidates_cache_and_old_checksum_still_resolves(glove, data_dir):
    old = load_vectors(str(glove))
    glove.write_text(GLOVE + "dog 0 1\n")
    assert "dog" in load_vectors(str(glove)).words
    assert convert_to_dict(find_vectors(str(glove), old.checksum)) == EXPECTED
    for copy in data_dir.glob("vectors/*.npz"):
        copy.write_bytes(copy.read_bytes()[:100])
    with pytest.raises(UserError, match="does not match vectors_checksum"):
        find_vectors(str(glove), old.checksum)


def test_case_and_oov_handling_follow_model_config(glove):
    vectors = load_vectors(str(glove))
    texts = {"passage": tf.constant([["Cat", "CAT", "zzz", "Zzz", "yyy"]]), "question": tf.constant([["é", ""]])}
    mmn, mpcm = (create_preprocessor(config, vectors).encode(texts) for config in (MmnConfig(), MpcmConfig()))
    assert tf.gather(mmn["vectors"], mmn["passage"])[0].numpy().tolist() == [[1, 2], [1, 2], [0, 0], [0, 0], [0, 0]]
    cased, upper, unknown, same, other = tf.gather(mpcm["vectors"], mpcm["passage"])[0].numpy().tolist()
    assert (cased, upper) == ([9, 10], [1, 2])
    assert [0, 0] != unknown == same != other
    assert tf.gather(mpcm["characters"], mpcm["question"])[0, :, :3].numpy().tolist() == [
        [0xC4, 0xAA, 0],
        [0, 0, 0],
    ]


@pytest.fixture
def release(tmp_path, data_dir, monkeypatch):
    """A small model packed like spaCy's release, served on loopback."""
    english = spacy.blank("en")
    english.vocab.set_vector("cat", np.array([1, 2], np.float32))
    english.to_disk(tmp_path / "model")
    wheel = tmp_path / "model.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for file in (tmp_path / "model").glob("vocab/*"):
            archive.write(file, f"{spacy_vectors.PACKAGE}/{spacy_vectors.RELEASE}/vocab/{file.name}")
    server = http.server.HTTPServer(
        ("127.0.0.1", 0), functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    )
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(spacy_vectors.importlib.util, "find_spec", lambda name: None)
    monkeypatch.setattr(spacy_vectors, "URL", f"http://127.0.0.1:{server.server_port}/model.whl")
    monkeypatch.setattr(spacy_vectors, "SHA256", hashlib.sha256(wheel.read_bytes()).hexdigest())
    yield wheel
    server.shutdown()
    server.server_close()


def test_default_vectors_are_downloaded_once(release):
    assert convert_to_dict(load_vectors(DEFAULT_VECTORS)) == {"cat": [1, 2]}
    release.unlink()
    assert convert_to_dict(load_vectors(DEFAULT_VECTORS)) == {"cat": [1, 2]}


@pytest.mark.parametrize(("failure", "message"), [("truncated", "wrong SHA-256"), ("missing", "could not download")])
def test_failed_download_gives_manual_instructions_and_leaves_no_files(failure, message, release, data_dir):
    release.write_bytes(release.read_bytes()[:-10])
    if failure == "missing":
        release.unlink()
    with pytest.raises(UserError, match=f"{message}.*put its directory .* at {data_dir}"):
        load_vectors(DEFAULT_VECTORS)
    assert [path for path in data_dir.iterdir() if path.suffix != ".lock"] == []


def test_spacy_word_cache_survives_corruption_and_follows_edits(data_dir, tmp_path, monkeypatch):
    english, model = spacy.blank("en"), tmp_path / "model"
    english.vocab.set_vector("a\nb", np.array([1, 2], np.float32))
    english.to_disk(model)
    first = load_vectors(str(model))
    with monkeypatch.context() as patch:
        patch.delattr(spacy_vectors, "_read_rows")
        cached = load_vectors(str(model))
    assert (convert_to_dict(cached), cached.checksum) == ({"a\nb": [1, 2]}, first.checksum)
    [cache_path] = data_dir.glob("vectors/*")
    cache_path.write_bytes(cache_path.read_bytes()[:100])
    assert load_vectors(str(model)).checksum == first.checksum

    english.vocab.set_vector("a\nb", np.array([3, 4], np.float32))
    english.to_disk(model)
    edited = load_vectors(str(model))
    assert convert_to_dict(edited) == {"a\nb": [3, 4]} and edited.checksum != first.checksum
    monkeypatch.setenv("MMN_DATA_DIR", str(cache_path))  # A file, so no cache can be written.
    assert load_vectors(str(model)).checksum == edited.checksum
