"""File discovery, the index cache, retrieval and ranking."""

import dataclasses
import logging
import math
import os
import random

import pytest

from mmn_tf import UserError, limits
from mmn_tf.documents import index, ranking
from mmn_tf.documents.discovery import list_files
from mmn_tf.documents.document import Document
from mmn_tf.tasks.span.answer import SpanAnswer
from tests.documents.helpers import PatternReader, write_pdf

QUESTION = "Where does the otter live?"


@pytest.fixture
def list_warnings(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("mmn_tf"), "handlers", [caplog.handler])
    monkeypatch.setattr(logging.getLogger("mmn_tf"), "propagate", False)
    return lambda: caplog.messages


def test_a_directory_gives_each_document_once_and_a_named_file_may_have_any_suffix(tmp_path):
    expected = ["Apache-2.0", "LICENSE.MIT", "README", "a.TXT", "sub/b.md"]
    for name in [*expected, ".hidden.txt", ".git/c.txt", "code.py", "server.log"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("Text")
    (tmp_path / "sub" / "link.txt").symlink_to(tmp_path / "a.TXT")
    (tmp_path / "sub" / "loop").symlink_to(tmp_path)
    listing = list_files([tmp_path, str(tmp_path / "sub"), tmp_path / "server.log"])
    assert [str(file.path.relative_to(tmp_path)) for file in listing.files] == [*expected, "server.log"]


def test_unreadable_files_are_skipped_and_named(tmp_path, list_warnings):
    (tmp_path / "good.txt").write_text("The otter lives in Lima.")
    (tmp_path / "empty.txt").touch()
    (tmp_path / "latin\x1b[2J.txt").write_bytes("café".encode("cp1252"))
    (tmp_path / "program").write_bytes(b"ELF\0\0")
    (tmp_path / "corrupt.pdf").write_bytes(b"%PDF-1.4 truncated")
    (tmp_path / "reference.html").write_text(f"&#{'9' * 5000};")
    (tmp_path / "report.docx").touch()
    (tmp_path / "dangling.md").symlink_to("absent")
    os.mkfifo(tmp_path / "pipe.txt")
    write_pdf(tmp_path / "scan.pdf", [[]])
    assert [answer.answer for answer in PatternReader("Lima").ask(QUESTION, tmp_path)] == ["Lima"]
    expected = [
        "dangling.md: cannot be read",
        "pipe.txt: is not a regular file",
        "report.docx: not named as",
        "corrupt.pdf: is not a readable PDF",
        r"latin\x1b[2J.txt: is not UTF-8 text",
        "program: is not UTF-8 text",
        "reference.html: is not readable HTML",
        "scan.pdf: has no text layer",
    ]
    for fragment, message in zip(expected, list_warnings(), strict=True):
        assert fragment in message


@pytest.mark.parametrize(
    ("separator", "expected"), [("\n\n", "Lima"), (" \r\n\t\r\n", "Lima"), ("\n---\n", "Lima"), ("\n", "Lima\nPeru")]
)
def test_an_answer_ends_at_a_paragraph_break_and_not_at_a_line_break(tmp_path, separator, expected):
    text = f"The otter lives in Lima{separator}Peru is large."
    (tmp_path / "a.md").write_bytes(text.encode())
    [answer] = PatternReader(r"Lima\s+Peru").ask(QUESTION, tmp_path)
    assert answer.answer == text[answer.start : answer.end] == expected


def test_the_index_is_reused_until_a_file_changes(tmp_path):
    path, reader = tmp_path / "a.txt", PatternReader("Lima|Oslo|Cairo")
    path.write_text("The otter lives in Lima.")
    first_index = reader.index_cache.load_index(tmp_path)
    assert reader.ask(QUESTION, [str(tmp_path)])[0].answer == "Lima"
    assert reader.index_cache.load_index(tmp_path) is first_index
    path.write_text("The otter lives in Oslo.")
    os.utime(path, (1, 1))
    (tmp_path / "b.txt").write_text("An otter visited Cairo.")
    assert [answer.answer for answer in reader.ask(QUESTION, tmp_path, top_k=3)] == ["Oslo", "Cairo"]
    path.unlink()
    assert [answer.answer for answer in reader.ask(QUESTION, tmp_path, top_k=3)] == ["Cairo"]


def test_files_above_the_size_limit_are_rejected_without_being_read(tmp_path, monkeypatch):
    for name in ("a.txt", "b.txt"):
        with (tmp_path / name).open("wb") as file:
            file.truncate(limits.MAX_DOCUMENT_BYTES // 2 + 1)
    monkeypatch.delattr(index, "read_documents")
    with pytest.raises(UserError, match=r"b\.txt: .* limit of 200 MB"):
        PatternReader("Lima").ask(QUESTION, tmp_path)


def test_a_pdf_counts_by_its_text_and_files_are_counted(tmp_path, monkeypatch):
    path = write_pdf(tmp_path / "a.pdf", [["The otter lives in Lima."]] * 2)
    monkeypatch.setattr(limits, "MAX_DOCUMENT_BYTES", 40)
    with pytest.raises(UserError, match="MB of text"):
        PatternReader("Lima").ask(QUESTION, path)
    monkeypatch.setattr(limits, "MAX_DOCUMENT_BYTES", 60)
    assert PatternReader("Lima").ask(QUESTION, path)[0].page == 1
    monkeypatch.setattr(limits, "MAX_DOCUMENT_FILES", 1)
    (tmp_path / "b.txt").touch()
    with pytest.raises(UserError, match="limit of 1 files"):
        PatternReader("Lima").ask(QUESTION, tmp_path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"question": " "}, "the question is empty"),
        ({"top_k": 0}, "top_k must be from 1"),
        ({"top_k": "2"}, "top_k"),
        ({"paths": []}, "paths is empty"),
        ({"paths": ""}, "no such file"),
        ({"paths": None}, "received NoneType"),
        ({"encoding": "utf-99"}, "not a text encoding"),
        ({}, "no readable text"),
    ],
)
def test_invalid_arguments(tmp_path, arguments, message):
    with pytest.raises(UserError, match=message):
        PatternReader("Lima").ask(**{"question": QUESTION, "paths": tmp_path} | arguments)


def test_retrieval_scores_match_the_bm25_formula():
    rng, words = random.Random(0), ["otter", "lynx", "river", "forest", "stone", "cloud"]
    texts = [[*rng.choices(words, k=rng.randint(1, 9)), "file"] for _ in range(20)]
    document_index = index.DocumentIndex(Document("file.txt", " ".join(text[:-1])) for text in texts)
    mean_length = sum(map(len, texts)) / len(texts)

    def compute_score(text, term):
        count = sum(term in other for other in texts)
        saturation = index.BM25_K1 * (1 - index.BM25_B + index.BM25_B * len(text) / mean_length)
        return math.log(1 + (20 - count + 0.5) / (count + 0.5)) * text.count(term) / (text.count(term) + saturation)

    expected = sorted((compute_score(text, "otter") + compute_score(text, "river") for text in texts), reverse=True)
    actual = [score for _, score in document_index.retrieve_passages("Which OTTERS are in the rivers?", 5)]
    assert actual == pytest.approx(expected[:5], rel=1e-5)


def test_ranking_weights_spans_by_retrieval_and_merges_equal_answers():
    scores = [math.log(weight) / ranking.BM25_WEIGHT for weight in (5, 3, 2)]
    predictions = [SpanAnswer("Oslo", 0, 4, 0.5), SpanAnswer("Lima", 0, 4, 0.6), SpanAnswer("the lima", 0, 8, 0.8)]
    ranked = [
        (each.passage_index, each.span.answer, each.probability) for each in ranking.rank_spans(scores, predictions)
    ]
    assert ranked == [(1, "Lima", pytest.approx(0.3 * 0.6 + 0.2 * 0.8)), (0, "Oslo", pytest.approx(0.5 * 0.5))]


@pytest.mark.parametrize(
    ("prior_ratio", "force_answer", "expected"),
    [
        (80, False, {"Lima": 0.5 * 0.6, "Oslo": 0.5 * 0.008}),  # The weights are 80 * 0.01 and 0.8.
        (1520, False, {}),
        (1520, True, {"Lima": 0.05 * 0.6, "Oslo": 0.95 * 0.008}),
    ],
)
def test_abstaining_passages_outweigh_an_answer_only_if_they_match_much_better(prior_ratio, force_answer, expected):
    abstention = SpanAnswer("", 0, 0, 0.99, no_answer_probability=0.99)
    predictions = [
        dataclasses.replace(abstention, spans=(abstention, SpanAnswer("Oslo", 0, 4, 0.008))),
        SpanAnswer("Lima", 0, 4, 0.6, no_answer_probability=0.2),
    ]
    ranked = ranking.rank_spans([math.log(prior_ratio) / ranking.BM25_WEIGHT, 0], predictions, force_answer)
    assert {each.span.answer: each.probability for each in ranked} == pytest.approx(expected)
