import random

import pytest
import tensorflow as tf

from mmn_tf.text.citations import REWRITES, strip_citation_markers


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("Helena Marsh.[4", "Helena Marsh"),
        ("Helena Marsh.[4]", "Helena Marsh"),
        ("Helena Marsh[12", "Helena Marsh"),
        ("1932.[5][6", "1932"),
        ("Bergen,[3–5]", "Bergen"),
        ("café.[citation needed", "café"),
        ("Oslo;[note 2 ]", "Oslo"),
        ("the U.S.[4", "the U.S."),
        ("Acme Inc.,[b]", "Acme Inc."),
    ],
)
def test_trailing_markers_are_removed(answer, expected):
    assert strip_citation_markers(answer) == expected


@pytest.mark.parametrize("answer", ["values[4]", "[4]", "[4", "the range [1, 5]", "Marsh.[4] It opened", "a.[2019]"])
def test_other_brackets_are_unchanged(answer):
    assert strip_citation_markers(answer) == answer


def test_re2_matches_python_and_the_result_is_a_non_empty_prefix():
    rng, pieces = (
        random.Random(0),
        ["é", "U.S", "Inc", ".", ",", "[", "]", "[4]", "[12", "[a", " ", "\n", "–3", "[note"],
    )
    answers = [text for _ in range(3000) if (text := "".join(rng.choices(pieces, k=rng.randint(1, 7))).strip())]
    expected, actual = list(map(strip_citation_markers, answers)), tf.constant(answers)
    for pattern, replacement in REWRITES:
        actual = tf.strings.regex_replace(actual, pattern, replacement)
    assert [text.decode() for text in actual.numpy()] == expected
    assert all(prefix and answer.startswith(prefix) for answer, prefix in zip(answers, expected, strict=True))
    assert sum(answer != prefix for answer, prefix in zip(answers, expected, strict=True)) > 100
