"""The real TFDS builders, on small files in the original layouts. Nothing is downloaded."""

import dataclasses
import hashlib
import shutil
import subprocess

import pytest
import tensorflow_datasets

from mmn_tf.datasets import tfds
from mmn_tf.datasets.sources import read_examples
from mmn_tf.errors import UserError
from tests.helpers import EXAMPLES


@pytest.fixture
def offline_tfds(data_dir, tmp_path, monkeypatch):
    """Copies the files to TFDS's manual-download directory, and makes it expect their checksums."""
    for split in ("train", "dev", "test"):
        for level in ("middle", "high"):
            article = tmp_path / "RACE" / split / level / "1.txt"
            article.parent.mkdir(parents=True)
            article.write_text((EXAMPLES / "race/middle/1.txt").read_text().replace("middle1", f"{level}1"))
    shutil.make_archive(str(data_dir / "RACE"), "gztar", tmp_path, "RACE")
    for split in ("train", "dev"):
        shutil.copy(EXAMPLES / "squad.json", data_dir / f"{split}-v1.1.json")

    def replace_checksum(info):
        content = (data_dir / info.filename).read_bytes()
        return dataclasses.replace(info, size=len(content), checksum=hashlib.sha256(content).hexdigest())

    for builder in map(tensorflow_datasets.builder_cls, ("race", "squad")):
        infos = {
            url: replace_checksum(info)
            for url, info in builder.url_infos.items()
            if (data_dir / info.filename).exists()
        }
        monkeypatch.setattr(builder, "url_infos", infos)
    monkeypatch.setattr("requests.Session.send", lambda *_, **__: pytest.fail("TFDS started a download"))


def test_race_through_tfds_equals_the_original_files(offline_tfds, tmp_path):
    tfds.convert_data_set("race")
    assert read_examples("race:dev", None) == read_examples(f"{tmp_path / 'RACE'}:dev", None)
    assert [example.id for example in read_examples("race-high:test", None)] == ["high1-0", "high1-1"]


def test_squad_through_tfds_equals_the_original_file(offline_tfds):
    tfds.convert_data_set("squad")
    assert read_examples("squad:dev", None) == read_examples(str(EXAMPLES / "squad.json"), None)


def test_failed_download_gives_manual_instructions(data_dir, monkeypatch):
    monkeypatch.setattr(subprocess, "run", lambda command, **_: subprocess.CompletedProcess(command, 1))
    with pytest.raises(UserError, match=f"dev-v1.1.json from .* in {data_dir}/squad"):
        read_examples("squad:dev", None)
