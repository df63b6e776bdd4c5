import random
import shutil
import subprocess
import sys

import numpy as np
import pytest
import spacy
import tensorflow as tf

from mmn_tf import limits
from mmn_tf.cli.main import main
from mmn_tf.config import CHOICE, SPAN
from mmn_tf.datasets import synthetic
from mmn_tf.text.tokenizer import tokenize
from tests.helpers import CHOICE_RUN, EDGE_CASE_PASSAGES, SPAN_RUN

QUESTION = "Where does the otter live?"
URL_PASSAGE = f"https://example.org/?{'key=a-b,c&' * 298} The otter lives in Lima."
CITATION_PASSAGE = "The otter lives in New Delhi.[4] The lynx lives in Oslo.[5][6] It rained all week."


def build_records(task):
    sample_records = list(synthetic.generate_records("test", task))[:40]
    extra = {"question": QUESTION} | ({"options": ["Lima", "", "New  Delhi", "?"]} if task == CHOICE else {})
    return sample_records + [
        {"passage": passage} | extra
        for passage in [
            *EDGE_CASE_PASSAGES,
            CITATION_PASSAGE,
            "It rained. " * 400 + sample_records[0]["passage"],
        ]
    ]


def call_signature(signature, **texts):
    return {
        name: value.numpy().tolist()
        for name, value in signature(**{k: tf.constant(v, tf.string) for k, v in texts.items()}).items()
    }


def to_columns(rows):
    return {name: [row[name] for row in rows] for name in ("passage", "question", "options") if name in rows[0]}


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    directory = tmp_path_factory.mktemp("exports")
    assert main(["export", str(CHOICE_RUN), f"--output={directory / CHOICE}"]) == 0
    assert main(["export", str(SPAN_RUN), str(SPAN_RUN), f"--output={directory / SPAN}"]) == 0
    return directory


@pytest.fixture(scope="module")
def loaded(exports):
    return {task: tf.saved_model.load(str(exports / task)) for task in (CHOICE, SPAN)}


def test_text_signature_matches_reader(loaded, choice_reader, span_reader):
    for task, reader in ((CHOICE, choice_reader), (SPAN, span_reader)):
        records = build_records(task)
        records.append(records[0] | {"passage": URL_PASSAGE})
        expected = [answer.as_record() for answer in reader.answer_batch(records)]
        outputs = call_signature(loaded[task].signatures["serving_default"], **to_columns(records))
        assert all(outputs.pop("valid"))
        assert outputs.keys() == expected[0].keys()
        assert [text.decode() for text in outputs.pop("answer")] == [record["answer"] for record in expected]
        for name, values in outputs.items():
            np.testing.assert_allclose(values, [record[name] for record in expected], atol=1e-5)


def test_tokens_signature_matches_reader_and_skips_whitespace_tokens(loaded, choice_reader, span_reader):
    english = spacy.blank("en")

    def tokenize_texts(texts):
        rows = [[token.text for token in english(text)] for text in texts]
        return [row + [""] * (max(map(len, rows)) - len(row)) for row in rows]

    texts = to_columns(build_records(SPAN))
    outputs = call_signature(
        loaded[SPAN].signatures["tokens"], **{name: tokenize_texts(column) for name, column in texts.items()}
    )
    for i, answer in enumerate(span_reader.answer_batch(build_records(SPAN))):
        span = english(texts["passage"][i])[outputs["start"][i] : outputs["end"][i]]
        assert span.start_char == answer.start
        assert span[-1].idx < answer.end <= span.end_char
        assert outputs["answer"][i].decode().replace(" ", "") == "".join(answer.answer.split())
        assert outputs["probability"][i] == pytest.approx(answer.probability, abs=1e-5)

    texts = to_columns(build_records(CHOICE))
    options = np.array(tokenize_texts(np.ravel(texts["options"]).tolist()), object).reshape(
        len(texts["options"]), 4, -1
    )
    outputs = call_signature(
        loaded[CHOICE].signatures["tokens"],
        passage=tokenize_texts(texts["passage"]),
        question=tokenize_texts(texts["question"]),
        options=options,
    )
    expected = [answer.probabilities for answer in choice_reader.answer_batch(build_records(CHOICE))]
    np.testing.assert_allclose(outputs["probabilities"], expected, atol=1e-5)


def test_invalid_rows_return_defaults_without_failing_batch(loaded):
    passage = "The lynx lives in Oslo. The otter lives in Lima."
    invalid_passages = ["", " \n", "a " * (limits.MAX_PASSAGE_TOKENS + 1), "a" * (limits.MAX_WORD_CHARACTERS + 1)]
    texts = {
        "passage": [passage, b"\xff" + passage.encode(), *invalid_passages, passage],
        "question": [QUESTION] * 6 + [""],
    }
    spans = call_signature(loaded[SPAN].signatures["serving_default"], **texts)
    assert spans["answer"] == [b"Lima"] * 2 + [b""] * 5
    assert spans["start"][2:] == spans["end"][2:] == spans["probability"][2:] == [0] * 5
    choices = call_signature(loaded[CHOICE].signatures["serving_default"], **texts, options=[["Oslo", "Lima"]] * 7)
    assert choices["index"] == [1, 1] + [-1] * 5
    assert spans["valid"] == choices["valid"] == [True] * 2 + [False] * 5
    assert call_signature(loaded[SPAN].signatures["serving_default"], passage=[], question=[])["answer"] == []


def test_citation_marker_is_not_part_of_the_answer(loaded, span_reader):
    passage = "The lynx lives in Oslo. The otter lives in Lima.[4]"
    answer = span_reader.answer(passage, QUESTION)
    outputs = call_signature(loaded[SPAN].signatures["serving_default"], passage=[passage], question=[QUESTION])
    assert (answer.answer, answer.start, answer.end) == ("Lima", 43, 47)
    assert (outputs["answer"], outputs["start"], outputs["end"]) == ([b"Lima"], [43], [47])


@pytest.mark.parametrize(
    ("task", "signature", "texts", "name"),
    [
        (SPAN, "serving_default", {"passage": ["a"], "question": ["b", "c"]}, "question"),
        (SPAN, "tokens", {"passage": [["a"]], "question": [["b"], ["c"]]}, "question"),
        (CHOICE, "serving_default", {"passage": ["a"], "question": ["b"], "options": [["c", "d"]] * 2}, "options"),
    ],
)
def test_unequal_batch_sizes_raise_an_error_that_names_the_inputs(task, signature, texts, name, loaded):
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"`passage` and `{name}` differ in batch size: 1 and 2"):
        call_signature(loaded[task].signatures[signature], **texts)


def test_trailing_empty_options_are_padding(loaded, choice_reader):
    records = [
        record | {"options": record["options"][: 2 + i % 3]} for i, record in enumerate(build_records(CHOICE)[:12])
    ]
    column_count = limits.MAX_OPTION_COUNT + 1
    expected = [
        (answer.probabilities + [0] * column_count)[:column_count] for answer in choice_reader.answer_batch(records)
    ]
    texts = to_columns(records)
    texts["options"] = [(options + [""] * column_count)[:column_count] for options in texts["options"]]
    outputs = call_signature(loaded[CHOICE].signatures["serving_default"], **texts)
    np.testing.assert_allclose(outputs["probabilities"], expected, atol=1e-5)
    tokens = {name: pad_tokens(column) for name, column in texts.items()}
    outputs = call_signature(loaded[CHOICE].signatures["tokens"], **tokens)
    np.testing.assert_allclose(outputs["probabilities"], expected, atol=1e-5)


def test_rows_without_options_or_over_the_combined_limit_are_invalid(loaded):
    options = [f"option {index}" for index in range(limits.MAX_OPTION_COUNT)]
    passage = "The otter lives in Lima."
    outputs = call_signature(
        loaded[CHOICE].signatures["serving_default"],
        passage=[passage, passage, "a " * limits.MAX_PASSAGE_TOKENS, "a " * 2500, "a " * 3500],
        question=[QUESTION] * 5,
        options=[options, [""] * limits.MAX_OPTION_COUNT, options, options, options],
    )
    assert outputs["valid"] == [True, False, False, True, True]
    assert [index >= 0 for index in outputs["index"]] == outputs["valid"]
    np.testing.assert_allclose(np.sum(outputs["probabilities"], 1), 1, atol=1e-5)


def pad_tokens(texts, extra_columns=0):
    """Tokenises a nested list of texts, and pads with "" as a client does."""
    texts = np.array(texts, object)
    rows = [tokenize(text).split() for text in texts.ravel()]
    length = max(map(len, rows)) + extra_columns
    return np.array([row + [""] * (length - len(row)) for row in rows], object).reshape(*texts.shape, length)


def merge_requests(tensors):
    """TensorFlow Serving's `pad_variable_length_inputs`: pads each request with its first element."""
    shape = np.max([tensor.shape for tensor in tensors], 0)
    padded_tensors = []
    for tensor in tensors:
        padded_tensors.append(np.full((len(tensor), *shape[1:]), tensor.flat[0], object))
        padded_tensors[-1][tuple(map(slice, tensor.shape))] = tensor
    return np.concatenate(padded_tensors)


@pytest.mark.parametrize(
    ("task", "signature", "extra_columns"),
    [
        (SPAN, "tokens", 0),
        (SPAN, "tokens", 1),
        (CHOICE, "tokens", 0),
        (CHOICE, "tokens", 1),
        (CHOICE, "serving_default", 0),
    ],
)
def test_server_padding_leaves_each_answer_unchanged_or_invalid(task, signature, extra_columns, loaded):
    rng, requests = random.Random(0), []
    for _ in range(24):
        rows, option_count = [], rng.randint(2, 4)
        for record in rng.sample(build_records(task)[:40], rng.randint(1, 3)):
            # Shuffled words make the model uncertain, so that padding would change its answers.
            words = record["passage"].split()
            rows.append(record | {"passage": " ".join(rng.sample(words, rng.randint(4, len(words))))})
            if task == CHOICE:
                rows[-1]["options"] = record["options"][:option_count]
        convert = (lambda texts: pad_tokens(texts, extra_columns)) if signature == "tokens" else None
        requests.append(
            {name: convert(texts) if convert else np.array(texts, object) for name, texts in to_columns(rows).items()}
        )
    function = loaded[task].signatures[signature]
    expected = [answer for request in requests for answer in call_signature(function, **request)["answer"]]
    merged = {name: merge_requests([request[name] for request in requests]) for name in requests[0]}
    outputs = call_signature(function, **merged)
    assert outputs["answer"] == [
        answer if is_valid else b"" for answer, is_valid in zip(expected, outputs["valid"], strict=True)
    ]
    assert all(outputs["valid"]) if extra_columns else np.mean(outputs["valid"]) > 0.3


def test_unpadded_input_that_resembles_server_padding_is_answered(loaded, choice_reader, span_reader):
    passage, options = '"The lynx lives in Oslo. The otter lives in Lima."', ["Oslo", "Lima", "Oslo"]
    outputs = call_signature(
        loaded[SPAN].signatures["tokens"], passage=pad_tokens([passage]), question=pad_tokens([QUESTION])
    )
    assert outputs["probability"] == pytest.approx([span_reader.answer(passage, QUESTION).probability], abs=1e-6)
    outputs = call_signature(
        loaded[CHOICE].signatures["serving_default"],
        passage=[passage] * 2,
        question=[QUESTION] * 2,
        options=[options] * 2,
    )
    expected = choice_reader.answer(passage, QUESTION, options).probabilities
    np.testing.assert_allclose(outputs["probabilities"], [expected] * 2, atol=1e-5)


def test_export_rejects_output_that_contains_run_files(span_run_copy, mmn):
    for output in (span_run_copy, span_run_copy / "tensorboard", span_run_copy / "weights.npz"):
        assert "name another output" in mmn("export", span_run_copy, f"--output={output}", status=2)


def test_a_moved_export_answers_without_this_package(exports, tmp_path):
    moved = shutil.copytree(exports / SPAN, tmp_path / "moved")
    script = f"""
import sys
sys.modules["mmn_tf"] = sys.modules["spacy"] = None
import tensorflow as tf
answer = tf.saved_model.load({str(moved)!r}).signatures["serving_default"]
print(answer(passage=tf.constant(["The otter lives in Lima."]), question=tf.constant([{QUESTION!r}]))["answer"].numpy())
"""
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=tmp_path).stdout
        == "[b'Lima']\n"
    )


def test_export_runs_in_a_session_as_tensorflow_serving_runs_it(exports):
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        signature = tf.compat.v1.saved_model.loader.load(session, ["serve"], str(exports / SPAN)).signature_def
        inputs, outputs = signature["serving_default"].inputs, signature["serving_default"].outputs
        feed = {inputs["passage"].name: ["The otter lives in Lima."], inputs["question"].name: [QUESTION]}
        assert session.run(outputs["answer"].name, feed).tolist() == [b"Lima"]


def test_export_replaces_only_an_export_and_never_traces_cudnn(exports, tmp_path, mmn, monkeypatch):
    directory = shutil.copytree(exports / SPAN, tmp_path / "model")
    monkeypatch.setattr("mmn_tf.ops.backend.has_gpu", lambda: True)
    monkeypatch.setattr("keras.layers.LSTM.call", lambda *_, **__: pytest.fail("Keras's layer was traced"))
    before = (directory / "saved_model.pb").read_bytes()
    mmn("export", SPAN_RUN, f"--output={directory}")
    assert (directory / "saved_model.pb").read_bytes() != before
    assert list(tmp_path.iterdir()) == [directory]
    (directory / "notes.txt").write_text("mine")
    for target in (directory, tmp_path, directory / "notes.txt"):
        assert "did not write" in mmn("export", SPAN_RUN, f"--output={target}", status=2)
    assert (directory / "notes.txt").read_text() == "mine"
