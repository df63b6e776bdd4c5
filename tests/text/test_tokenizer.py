import random

import pytest
import spacy
import tensorflow as tf

from mmn_tf import limits
from mmn_tf.text import tokenizer as tokenizer_module
from mmn_tf.text.graph_tokenizer import GraphTokenizer
from mmn_tf.text.tokenizer import compute_token_offsets, find_covering_tokens, tokenize

WORDS = [
    "the",
    "Oslo",
    "don't",
    "can't",
    "it's",
    "Mr.",
    "U.S.",
    "p.m.",
    "e.g.",
    "1,024.5",
    "3km",
    "$5",
    "5%",
    "+3",
    "+a",
    "1902–1907",
    "3-4",
    "well-known",
    "a/b",
    "x=y",
    "end.Next",
    "Mr.Li",
    "café",
    "naïve",
    "𝄞",
    "🎻",
    "\u200bThe",
    "www.example.org/a-b",
    "a@example.org",
    ":)",
    "_",
    "...",
    "''",
    "20°C",
    "AB",
    "I'm",
    "gonna",
    "1990s",
]
AFFIXES = ["", "", "", "", ".", ",", "?", '"', ")", "'s", "..."]
SPACES = [" ", " ", " ", "  ", "\n", "\r\n", "\t", "\u2009", "\xa0"]


def generate_text(rng):
    words = [
        rng.choice(["", "", "", "(", '"']) + rng.choice(WORDS) + rng.choice(AFFIXES) for _ in range(rng.randrange(12))
    ]
    return "".join(rng.choice(SPACES) + word for word in words)


TEXTS = [generate_text(random.Random(seed)) for seed in range(400)]


def test_tokens_and_offsets_match_spacy():
    english = spacy.blank("en")
    for text in TEXTS:
        expected = [token for token in english(text) if not token.is_space]
        assert tokenize(text).split() == [token.text for token in expected]
        assert compute_token_offsets(text, tokenize(text)).tolist() == [[t.idx, t.idx + len(t)] for t in expected]


@pytest.mark.parametrize(
    ("answer", "tokens"), [("1902", (1, 1)), ("07 by", (1, 2)), ("Built", (0, 0)), ("hand.", (3, 4))]
)
def test_partial_token_answer_expands_to_token_boundaries(answer, tokens):
    text = "\n Built  1902–1907 by hand."
    start = text.index(answer)
    assert find_covering_tokens(compute_token_offsets(text, tokenize(text)), start, start + len(answer)) == tokens


def test_graph_tokenizer_follows_spacy():
    tokenizer = GraphTokenizer()
    assert [tokens.decode() for tokens in tokenizer(tf.constant(WORDS))[0].numpy()] == [
        tokenize(word) for word in WORDS
    ]
    actual = [tokens.decode() for tokens in tokenizer(tf.constant(TEXTS))[0].numpy()]
    assert [tokens.replace(" ", "") for tokens in actual] == ["".join(text.split()) for text in TEXTS]
    assert sum(tokens == tokenize(text) for tokens, text in zip(actual, TEXTS, strict=True)) >= 0.95 * len(TEXTS)


def test_long_word_is_one_token_in_python_and_in_the_graph():
    url = "https://example.org/?" + "key=a-b,c&" * 298
    texts = [
        f"See {url} (now).",
        "x," * (limits.MAX_SPLIT_WORD_CHARACTERS // 2),
        "x" * (limits.MAX_WORD_CHARACTERS + 1),
    ]
    tokens, within_limits = GraphTokenizer()(tf.constant(texts))
    assert tokenize(texts[0]) == tokens.numpy()[0].decode() == f"See {url} ( now ) ."
    assert tokenize(texts[1]) == tokens.numpy()[1].decode() != texts[1]
    assert within_limits.numpy().tolist() == [True, True, False]


def test_vocabulary_size_is_bounded_for_a_stream_of_new_words(monkeypatch):
    monkeypatch.setattr(tokenizer_module, "_MAX_VOCABULARY_SIZE", 2_000)
    for index in range(3_000):
        assert tokenize(f"(unseen{index}x),") == f"( unseen{index}x ) ,"
        assert len(tokenizer_module.load_spacy_english().vocab) <= 2_010
