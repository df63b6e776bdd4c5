"""Run directories. The fixtures were written in format 1, and every later version must open them."""

import json
import os
import random
import shutil
from pathlib import Path

import numpy as np
import pytest

import mmn_tf
from mmn_tf.config import RunConfig
from mmn_tf.flag_definitions import read_flag_files
from mmn_tf.models import build_model
from mmn_tf.models.weights import set_weights
from mmn_tf.runs import PRETRAINED_DIRECTORY, Run, find_runs
from mmn_tf.storage import files
from mmn_tf.training.decoder_settings import resolve_decoder_settings
from mmn_tf.training.preparation import prepare_training_inputs
from mmn_tf.training.settings import build_run_config
from tests.helpers import CHOICE_RUN, ROOT, SPAN_RUN


@pytest.mark.parametrize("run", [CHOICE_RUN, SPAN_RUN], ids=lambda run: run.name)
def test_format_1_reproduces_stored_scores(run, mmn):
    stored_scores = files.read_json(run / "result.json")["best"]["scores"]
    scores = json.loads(mmn("evaluate", run, "--data=sample:dev", "--json"))
    assert {name: scores[name] for name in stored_scores} == pytest.approx(stored_scores)


@pytest.mark.parametrize(("run", "reader_name"), [(CHOICE_RUN, "choice_reader"), (SPAN_RUN, "span_reader")])
def test_format_1_reproduces_probabilities_of_the_code_that_wrote_it(run, reader_name, request):
    # The passages are shuffled words, so that no probability is saturated.
    records = list(map(json.loads, run.with_name(f"{run.name}-answers.jsonl").read_text().splitlines()))
    for record, answer in zip(records, request.getfixturevalue(reader_name).answer_batch(records), strict=True):
        for name, expected in record["expected"].items():
            assert getattr(answer, name) == pytest.approx(expected, abs=1e-5)


def test_format_1_resumes_to_the_same_weights_and_gains_an_answer_bound(span_run_copy, mmn):
    mmn("train", f"--run_dir={span_run_copy}", "--max_steps=460", "--cpu_replicas=1", "--precision=float32")
    initial, actual = (files.read_arrays(path)["vector"] for path in sorted(span_run_copy.glob("checkpoints/*")))
    expected = np.load(SPAN_RUN.with_name("format1-mpcm-step-460.npy"))  # From the code that wrote the fixture.
    assert np.linalg.norm(actual - expected) < 0.01 * np.linalg.norm(expected - initial)
    assert files.read_json(span_run_copy / "result.json")["evaluations"][-1]["scores"]["f1"] > 90
    record = files.read_json(span_run_copy / "run.json")
    assert (record["format"], record["config"]["decoder"], record["max_answer_tokens"]) == (1, "joint", 30)


@pytest.mark.parametrize("decoder", [None, "joint", "greedy"])
def test_format_1_accepts_its_original_command_with_or_without_the_joint_decoder(decoder, span_run_copy):
    stored_flags = files.read_json(span_run_copy / "run.json")["config"]
    del stored_flags["decoder"]
    config = RunConfig.from_flags(stored_flags | ({"decoder": decoder} if decoder else {}))
    inputs = prepare_training_inputs(config, span_run_copy)
    if decoder == "greedy":
        with pytest.raises(ValueError, match=r"started with --decoder=joint \(not greedy\)"):
            resolve_decoder_settings(inputs.run, inputs.train)
    else:
        assert resolve_decoder_settings(inputs.run, inputs.train).dev_decoder == "joint"


@pytest.mark.parametrize(("stored", "expected"), [("joint", "bounded"), ("greedy", "greedy"), ("short", "short")])
def test_only_a_stored_joint_decoder_is_replaced_for_prediction(stored, expected, span_run_copy):
    record = files.read_json(span_run_copy / "run.json")
    files.write_json(span_run_copy / "run.json", record | {"config": record["config"] | {"decoder": stored}})
    run = Run.find(span_run_copy)
    assert (run.config.model.decoder, run.dev_decoder) == (expected, stored)
    assert find_runs([span_run_copy], "joint")[0].config.model.decoder == "joint"


@pytest.mark.parametrize(
    ("run", "arguments", "message"),
    [
        (SPAN_RUN, {"decoder": "longest"}, "must be one of bounded, joint"),
        (SPAN_RUN, {"decoder": "joint", "max_answer_tokens": 5}, "applies only to"),
        (SPAN_RUN, {"max_answer_tokens": "5"}, "must have type"),
        (CHOICE_RUN, {"decoder": "joint"}, "not a setting of --model=mmn"),
    ],
)
def test_load_rejects_invalid_decoder_arguments(run, arguments, message):
    with pytest.raises(ValueError, match=message):
        mmn_tf.load(run, **arguments)


def test_local_run_named_like_a_pretrained_model_is_ambiguous(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mmn-race").mkdir()
    shutil.copytree(SPAN_RUN, tmp_path / "mpcm-squad")
    with pytest.raises(ValueError, match=r"use \./mpcm-squad for the local run"):
        Run.find("mpcm-squad")
    assert Run.find("./mpcm-squad").directory == Run.find(Path("mpcm-squad")).directory == Path("mpcm-squad")
    assert Run.find("mmn-race").directory == PRETRAINED_DIRECTORY / "mmn-race"


def test_every_wrong_type_in_run_json_exits_2_with_one_line(span_run_copy, mmn):
    rng, record = random.Random(0), files.read_json(span_run_copy / "run.json")
    del record["versions"]

    def generate_corruptions(mapping):
        for name, value in mapping.items():
            valid_types = (int, float) if type(value) is float else (type(value),)
            candidates = [other for other in (None, True, 8, 8.5, "8", [8], {"a": 8}) if type(other) not in valid_types]
            yield from (mapping | {name: other} for other in rng.sample(candidates, 3))

    configs = [record | {"config": config} for config in generate_corruptions(record["config"])]
    for corrupt_record in [[], None, *generate_corruptions(record), *configs]:
        (span_run_copy / "run.json").write_text(json.dumps(corrupt_record))
        (line,) = mmn("evaluate", span_run_copy, "--data=sample:dev", status=2).splitlines()
        assert "run.json: cannot be opened" in line and "must" in line


@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN"), (-np.inf, "NaN"), (1e300, "NaN"), ("x", "dtype")])
def test_non_finite_weights_exit_2_with_one_line(value, message, span_run_copy, mmn):
    weights = files.read_arrays(span_run_copy / "weights.npz")
    name = max(weights)
    files.write_arrays(span_run_copy / "weights.npz", weights | {name: np.full(weights[name].shape, value)})
    (line,) = mmn("evaluate", span_run_copy, "--data=sample:dev", status=2).splitlines()
    assert f"weights.npz: weight {name!r}" in line and message in line


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 3}, "upgrade mmn_tf"),
        ({"format": 2}, "corrupt.*can_abstain"),
        ({"vectors_checksum": "0"}, "does not match vectors_checksum 0"),
        ({"config": {}}, "--model must be one of"),
        ({"max_answer_tokens": 0}, "max_answer_tokens must be from 1"),
    ],
)
def test_load_rejects_incompatible_run_directory(change, message, span_run_copy):
    files.write_json(span_run_copy / "run.json", files.read_json(span_run_copy / "run.json") | change)
    with pytest.raises(ValueError, match=message):
        mmn_tf.load(span_run_copy)


def test_load_rejects_truncated_or_pickled_weights(span_run_copy):
    os.truncate(span_run_copy / "weights.npz", 500)
    with pytest.raises(ValueError, match="corrupt or truncated"):
        mmn_tf.load(span_run_copy)
    np.savez(span_run_copy / "weights.npz", kernel=np.array([{}], object))
    with pytest.raises(ValueError, match="allow_pickle=False"):
        mmn_tf.load(span_run_copy)


def test_pretrained_encoder_model_is_small_and_matches_its_recipe():
    run = Run.find("mpcm-squad2-encoder")
    assert sum(path.stat().st_size for path in run.directory.iterdir()) < 25_000_000
    assert (run.directory / "README.md").exists()
    assert run.can_abstain
    assert read_flag_files(f"{ROOT}/experiments/mpcm_squad2_encoder.flags").items() <= run.config.flags().items()


@pytest.mark.parametrize(
    ("name", "recipe"),
    [("mmn-race", "mmn_race_tuned"), ("mpcm-squad", "mpcm_squad_stage3"), ("mpcm-squad2", "mpcm_squad2")],
)
def test_pretrained_weights_are_small_and_match_their_recipe(name, recipe):
    run = Run.find(name)
    assert run.directory == PRETRAINED_DIRECTORY / name
    assert run.weights_path.stat().st_size < 10_000_000
    assert (run.directory / "README.md").exists()
    set_weights(build_model(run.config.model, 300), run.read_weights())

    recipe_config = build_run_config(read_flag_files(f"{ROOT}/experiments/{recipe}.flags"))
    overrides = {"init_from": "", "decoder": None}
    assert recipe_config.flags() | overrides == run.config.flags() | overrides
    assert vars(run.config.model).get("decoder") in (None, "bounded")
