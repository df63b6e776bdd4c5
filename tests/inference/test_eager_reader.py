import pytest

from mmn_tf.inference.reader import Reader

PASSAGE, QUESTION = "The lynx lives in Oslo. The otter lives in Lima.", "Where does the otter live?"


def test_eager_reader_gives_the_answers_of_the_graph(choice_reader, span_reader):
    for reader, options, name in (
        (choice_reader, ["Oslo", "Lima", ""], "probabilities"),
        (span_reader, None, "probability"),
    ):
        actual, expected = (each.answer(PASSAGE, QUESTION, options) for each in (Reader(reader.ensemble, True), reader))
        assert actual.answer == expected.answer
        assert getattr(actual, name) == pytest.approx(getattr(expected, name), abs=1e-5)
