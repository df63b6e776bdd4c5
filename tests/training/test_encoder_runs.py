"""Runs with --encoder, on every route."""

import json
import shutil
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf

import mmn_tf
from experiments.publish import publish_run
from mmn_tf.config import TrainingConfig
from mmn_tf.models.backbone import read_base_weights
from mmn_tf.runs import Run
from mmn_tf.training.optimizer import Optimizer
from mmn_tf.training.preparation import prepare_training_inputs
from mmn_tf.training.settings import build_run_config
from mmn_tf.vectors.pretrained_encoder import load_encoder
from tests.encoder_helpers import HIDDEN_DIM, list_pieces, write_encoder
from tests.helpers import EDGE_CASE_PASSAGES, EXAMPLES, SPAN_RUN, assert_same_arrays

DATA = {"train_data": str(EXAMPLES / "span.jsonl"), "dev_data": str(EXAMPLES / "span.jsonl")}
RUNTIME = {"cpu_replicas": 1, "precision": "float32"}


@pytest.fixture(scope="module")
def encoder_directory(tmp_path_factory):
    return write_encoder(tmp_path_factory.mktemp("encoder") / "bert")


@pytest.fixture
def encoder_copy(encoder_directory, tmp_path):
    return shutil.copytree(encoder_directory, tmp_path / "bert")


@pytest.fixture(scope="module")
def run_directory(encoder_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("run")
    settings = {"encoder": encoder_directory, "matching": False, "learning_rate": 0.03, "encoder_learning_rate": 0.01}
    settings |= {"epochs": 20, "patience": 20, "checkpoint_every_steps": 1}
    with mock.patch("mmn_tf.explanation.span.SpanExplainer.plot_attention", return_value={}):
        mmn_tf.train(directory, "mpcm", **DATA, **RUNTIME, **settings)
    return directory


def test_run_learns_and_stores_everything_but_the_piece_table(run_directory, encoder_directory):
    assert json.loads((run_directory / "result.json").read_text())["best"]["scores"]["f1"] == 100
    weights = Run.find(run_directory).read_weights()
    base_weights = read_base_weights(load_encoder(str(encoder_directory)))
    assert all(np.abs(weights[name] - base_weights[name]).max() > 1e-3 for name in base_weights if "kernel" in name)
    with np.load(max(run_directory.glob("checkpoints/*.npz"))) as checkpoint:
        assert all(array.shape != (len(list_pieces()), HIDDEN_DIM) for array in checkpoint.values())
        assert checkpoint["vector"].size == sum(array.size for array in weights.values())


def test_published_run_stores_differences_and_gives_the_same_answers(run_directory, tmp_path):
    publish_run(Run.find(run_directory), tmp_path)
    assert not any(name.startswith("backbone/") for name in Run.find(tmp_path).read_weights())
    assert mmn_tf.evaluate(tmp_path, DATA["dev_data"])["f1"] == 100


def test_resumed_run_reaches_the_same_state(run_directory, tmp_path):
    resumed_directory = shutil.copytree(run_directory, tmp_path / "run")
    last_path = max(resumed_directory.glob("checkpoints/*.npz"))
    with np.load(last_path) as checkpoint:
        expected = {name: array for name, array in checkpoint.items() if name != "progress"}
    last_path.unlink()
    with mock.patch("mmn_tf.explanation.span.SpanExplainer.plot_attention", return_value={}):
        mmn_tf.train(resumed_directory, **RUNTIME)
    with np.load(last_path) as checkpoint:
        assert_same_arrays({name: checkpoint[name] for name in expected}, expected)


def test_export_of_a_mixed_ensemble_matches_the_reader_and_has_only_core_operations(run_directory, tmp_path):
    passages, question = [*EDGE_CASE_PASSAGES, "The lynx lives in Oslo. " * 30], "Where does the otter live?"
    mmn_tf.export([run_directory, SPAN_RUN], tmp_path / "saved_model")
    signature = tf.saved_model.load(tmp_path / "saved_model").signatures["serving_default"]
    outputs = signature(passage=tf.constant(passages), question=tf.constant([question] * len(passages)))
    records = [{"passage": passage, "question": question} for passage in passages]
    answers = mmn_tf.load(run_directory, SPAN_RUN).answer_batch(records)
    assert [text.decode() for text in outputs["answer"].numpy()] == [answer.answer for answer in answers]
    np.testing.assert_allclose(outputs["probability"], [answer.probability for answer in answers], atol=1e-5)
    graph = (tmp_path / "saved_model" / "saved_model.pb").read_bytes()
    assert not [name for name in (b"TFText", b"Wordpiece", b"NormalizeUTF8", b"PyFunc") if name in graph]


def test_fine_tuning_inherits_the_encoder_which_may_move_but_not_change(run_directory, encoder_copy, tmp_path):
    config = build_run_config({"init_from": run_directory, "encoder": encoder_copy} | DATA)
    assert (config.model.matching, config.vectors) == (False, "")
    checksum = prepare_training_inputs(config, tmp_path / "run").run.vectors_checksum
    assert checksum == Run.find(run_directory).vectors_checksum

    other_encoder = write_encoder(tmp_path / "other", seed=1)
    with pytest.raises(mmn_tf.UserError, match="does not match vectors_checksum"):
        mmn_tf.train(tmp_path / "run", init_from=run_directory, encoder=other_encoder, **DATA)
    with pytest.raises(mmn_tf.UserError, match="--encoder: differs from"):
        mmn_tf.train(tmp_path / "run", init_from=SPAN_RUN, encoder=encoder_copy, **DATA)


def test_hub_name_is_pinned_to_the_commit_that_the_run_started_with(encoder_directory, tmp_path):
    for commit in ("a" * 40, "b" * 40):
        shutil.copytree(encoder_directory, tmp_path / commit)
    revisions, settings = {None: "a" * 40}, {"model": "mpcm", "encoder": "owner/bert"} | DATA

    def download_file(repository, name, revision):
        return tmp_path / revisions.get(revision, revision) / name

    with mock.patch("huggingface_hub.hf_hub_download", download_file):
        prepare_training_inputs(build_run_config(settings), tmp_path / "run").run.save()
        revisions[None] = "b" * 40
        assert build_run_config(settings, tmp_path / "run").model.encoder == f"owner/bert@{'a' * 40}"
        assert build_run_config(settings, tmp_path / "new").model.encoder == f"owner/bert@{'b' * 40}"
    with (
        mock.patch("huggingface_hub.hf_hub_download", side_effect=OSError("404")),
        pytest.raises(mmn_tf.UserError, match=r"config\.json cannot be downloaded"),
    ):
        build_run_config(settings)


def test_cached_commit_is_loaded_without_the_download_client(encoder_directory, tmp_path, monkeypatch):
    snapshot = shutil.copytree(encoder_directory, tmp_path / "models--owner--bert" / "snapshots" / ("c" * 40))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with mock.patch("huggingface_hub.hf_hub_download", side_effect=OSError("offline")):
        assert load_encoder(f"owner/bert@{'c' * 40}").directory == snapshot


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_encoder_slice_is_updated_as_by_an_optimizer_with_its_own_rate(optimizer):
    weights, *gradients = np.random.default_rng(0).normal(size=(5, 9)).astype(np.float32)

    def run_updates(encoder_slice=None, **rates):
        config = TrainingConfig(optimizer, warmup_steps=2, decay="cosine", weight_decay=0.1, l2=0.0, **rates)
        instance = Optimizer(config, 6, tf.constant(weights), encoder_slice)
        for gradient in gradients:
            instance.apply(tf.constant(gradient))
        return instance.vector.numpy()

    expected = run_updates(learning_rate=0.1)
    expected[2:6] = run_updates(learning_rate=0.02)[2:6]
    actual = run_updates(slice(2, 6), learning_rate=0.1, encoder_learning_rate=0.02)
    np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "bilstm"}, "not supported by --model=bilstm"),
        ({"characters": False}, "--characters: does not apply"),
        ({"vectors": "sample"}, "--vectors: does not apply"),
        ({"practice_steps": 5}, "--practice_steps: does not apply"),
        ({"learning_rate": 0.0}, "must be above 0"),
        ({"encoder": "", "matching": False}, "--nomatching: requires --encoder"),
        ({"encoder": "", "encoder_learning_rate": 0.1}, "--encoder_learning_rate: requires --encoder"),
        ({"encoder": "./missing/bert"}, "neither a directory nor a Hugging Face name"),
    ],
)
def test_invalid_settings_are_rejected(encoder_directory, settings, message):
    with pytest.raises(mmn_tf.UserError, match=message):
        build_run_config({"encoder": encoder_directory} | settings)


@pytest.mark.parametrize(
    ("file_name", "old", "new", "message"),
    [
        ("config.json", b'"bert"', b'"roberta"', "model_type is 'roberta'"),
        ("config.json", b'"hidden_size"', b'"size"', "hidden_size must be an integer"),
        (
            "config.json",
            b'"num_hidden_layers": 2',
            b'"num_hidden_layers": 3',
            "does not contain tensor encoder.layer.2",
        ),
        ("config.json", b'"intermediate_size": 32', b'"intermediate_size": 8', "KerasHub cannot load"),
        ("config.json", b"{", b"\xef\xbb\xbf{", "UTF-8 BOM"),
        ("vocab.txt", b"[SEP]", b"</s>", r"has no \[SEP\]"),
        ("vocab.txt", b"[SEP]", b"[SEP]\nextra", "word_embeddings.weight has shape"),
        ("model.safetensors", b"{", b"", "model.safetensors: cannot be read"),
    ],
)
def test_invalid_files_are_rejected(encoder_copy, file_name, old, new, message):
    (encoder_copy / file_name).write_bytes((encoder_copy / file_name).read_bytes().replace(old, new))
    with pytest.raises(mmn_tf.UserError, match=message):
        read_base_weights(load_encoder(str(encoder_copy)))


def test_byte_order_marks_crlf_and_trailing_whitespace_give_the_same_vocabulary(encoder_directory, encoder_copy):
    for name in ("vocab.txt", "tokenizer_config.json"):
        text = (encoder_copy / name).read_text().replace("\n", " \n") + "\n\n"
        (encoder_copy / name).write_text(text, "utf-8-sig", newline="\r\n")
    original, converted = (load_encoder(str(directory)) for directory in (encoder_directory, encoder_copy))
    assert converted.vectors.words == original.vectors.words == list_pieces()


def test_missing_extra_is_named(encoder_directory):
    with mock.patch.dict("sys.modules", keras_hub=None), pytest.raises(mmn_tf.UserError, match=r"mmn_tf\[encoder\]"):
        load_encoder(str(encoder_directory))
