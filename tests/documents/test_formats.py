"""The text and the locations that each file format gives."""

import html
import random
import re

import pytest

from mmn_tf.documents.html_text import extract_html_text
from mmn_tf.documents.segmentation import MAX_PASSAGE_CHARACTERS, find_sentence, split_passages
from tests.documents.helpers import PatternReader, write_pdf

QUESTION = "How long is the warranty?"


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("bom", "encoding"), [("", "utf-8"), ("\ufeff", "utf-8"), ("", "utf-16")])
def test_offsets_and_lines_refer_to_the_decoded_file(tmp_path, newline, bom, encoding):
    filler = "Café 🎻 opens early.\n" * 200
    text = f"{bom}{filler}\nTerms\n\nDr. J. Ng wrote this. The warranty lasts\nthree years. It is void abroad.\n"
    path = tmp_path / "TERMS.TXT"
    path.write_bytes(text.replace("\n", newline).encode(encoding))
    [answer] = PatternReader("three years").ask(QUESTION, tmp_path, encoding=encoding)
    assert path.read_bytes().decode(encoding)[answer.start : answer.end] == answer.answer == "three years"
    assert (answer.path, answer.line) == (str(path), 205)
    assert answer.sentence == f"The warranty lasts{newline}three years."
    assert list(answer.as_record()) == ["answer", "path", "line", "start", "end", "sentence", "probability"]


def test_the_model_reads_markdown_without_its_markup(tmp_path):
    text = (
        "\ufeff# Terms\nThe `full_term` [warranty](https://example.org/a_b) lasts **three years**, _at most_.\n- Item\n"
    )
    (tmp_path / "terms.md").write_text(text)
    reader = PatternReader("three years")
    [answer] = reader.ask(QUESTION, tmp_path)
    assert " ".join(reader.passages[0].split()) == "Terms The full_term warranty lasts three years , at most . - Item"
    assert (text[answer.start : answer.end], answer.line) == ("three years", 2)
    assert answer.sentence == text.splitlines()[1]


def test_html_is_read_as_visible_text_and_located_in_its_source(tmp_path):
    source = (
        "<!DOCTYPE html>\r\n<title>Terms</title><style>p { color: red }</style>\r\n"
        "<script>if (a<b) warranty = 'three hidden years';</script><!-- three old years -->\r\n"
        "<h1>AT&T &amp; co</h1><p>If 1 < 2, the <a href='#'>war</a>ranty\r\n\r\nlasts three&nbsp;<b>years</b>.<p>Next"
    )
    (tmp_path / "terms.html").write_bytes(source.encode())
    reader = PatternReader("three.*?years")
    [answer] = reader.ask(QUESTION, tmp_path)
    assert " ".join(reader.passages[0].split()) == "Terms AT&T & co If 1 < 2, the warranty lasts three years. Next"
    assert (answer.answer, answer.line) == ("three years", 6)
    assert source[answer.start : answer.end] == "three&nbsp;<b>years"
    assert answer.sentence.split() == "If 1 < 2, the warranty lasts three years.".split()  # noqa: SIM905


def test_every_word_of_random_html_maps_to_its_source():
    rng = random.Random(0)
    pieces = ["one", "é🎻", " ", "\n", "\r\n", "&amp;", "&#233;", "& ", "<b>", "</b>", "<p>", "<br/>", "<!--x-->"]
    for _ in range(300):
        source = "".join(rng.choices(pieces, k=30))
        text, source_map = extract_html_text(source)
        expected = html.unescape(re.sub("<.*?>", "", re.sub("<p>|<br/>", " ", source)))
        assert text.split() == expected.split()
        for word in re.finditer(r"\S+", text):
            start, end = source_map.map_span(*word.span())
            assert html.unescape(re.sub("<.*?>", "", source[start:end])) == word[0]


def test_a_pdf_answer_has_a_page_and_a_line_within_it(tmp_path):
    write_pdf(tmp_path / "terms.PDF", [["Cover"], [], ["Read this.", "The warranty lasts three years."]])
    [answer] = PatternReader("three years").ask(QUESTION, tmp_path)
    assert (answer.as_record()["page"], answer.line, answer.sentence) == (3, 2, "The warranty lasts three years.")
    assert answer.start == len("Read this.\nThe warranty lasts ")


def test_passages_cover_random_text_within_the_length_limit():
    rng = random.Random(0)
    pieces = ["word", " ", " ", ". ", "A", "\n", "\r\n", "\n\n", "x" * 900]
    for _ in range(100):
        text = "".join(rng.choices(pieces, [rng.random() ** 4 for _ in pieces], k=300))
        passages = [text[start:end] for start, end in split_passages(text)]
        assert "".join(passages) == text
        assert all(0 < len(passage) <= MAX_PASSAGE_CHARACTERS for passage in passages)


def test_passages_end_at_paragraphs_or_else_at_sentences():
    sentence = "The otter lives in a river near Lima. "
    paragraphs = [f"Heading\n\n{sentence * count}\n\n" for count in (12, 20, 15)]
    text = "".join(paragraphs)
    assert [text[start:end] for start, end in split_passages(text)] == paragraphs
    assert all(end % len(sentence) == 0 for _, end in split_passages(sentence * 200))


@pytest.mark.parametrize(
    ("before", "sentence", "after"),
    [
        ('He said "no." ', "Mr. X of the U.S. Navy paid 3.5 euros, i.e. little!", " Then he left."),
        ("It rained.[2] ", "X is next.[3]", " Done."),
        ("Title\r\n\r\n", "X has no terminator", "\r\n\r\nNext"),
        ("- one\n", "- X\n  continues", "\n- three"),
    ],
)
def test_find_sentence(before, sentence, after):
    text = before + sentence + after
    assert text[slice(*find_sentence(text, text.index("X"), text.index("X") + 1))] == sentence
