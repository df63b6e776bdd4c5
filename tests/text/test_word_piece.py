import random

import pytest
import tensorflow as tf

from mmn_tf.text.word_piece import WordPieceTokenizer
from tests.reference.bert import split_word

PIECES = ["[UNK]", *"abAσ中.'$é", "ab", "abab", "##a", "##b", "##ba", "##bab", "##e", "##σ", "e", "\u1112", "##\u1161"]
CHARACTERS = [*"aaaabbbbABÉéeΣ中文.'$—하z🎻", "\u0301", "\u200b", "\0", "\ufffd"]


def split_words(words, lowercase):
    tokenizer = WordPieceTokenizer({piece: index for index, piece in enumerate(PIECES)}, 0, lowercase, lowercase)
    ids, counts = tokenizer(tf.constant(words))
    return [[PIECES[index] for index in row[:count]] for row, count in zip(ids.numpy(), counts.numpy(), strict=True)]


@pytest.mark.parametrize("lowercase", [True, False])
def test_random_words_match_the_reference(lowercase):
    rng = random.Random(0)
    words = ["".join(rng.choices(CHARACTERS[: rng.choice([8, 99])], k=rng.randint(0, 9))) for _ in range(1000)]
    words += ["a" * 100, "a" * 101, "a" * 50 + "z", "a." * 50, "é" * 100]
    assert split_words(words, lowercase) == [split_word(word, PIECES, lowercase) for word in words]


def test_known_words():
    expected = [["abab", "##a"], ["ab", "##e", ".", "[UNK]"], ["[UNK]"], ["ab"]]
    assert split_words([b"ABABA", "abÉ.az".encode(), "\u200b".encode(), b"a\xffb"], lowercase=True) == expected
