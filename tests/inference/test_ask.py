import pytest

from mmn_tf import UserError
from mmn_tf.documents import index


def test_ask_locates_the_answer_and_reuses_the_index(span_reader, tmp_path, monkeypatch):
    (tmp_path / "zoo.txt").write_text("The lynx lives in Oslo.\nThe otter lives in Lima.")
    [result] = span_reader.ask("Where does the otter live?", [tmp_path])
    assert (result.answer, result.path, result.line, result.start) == ("Lima", str(tmp_path / "zoo.txt"), 2, 43)
    monkeypatch.delattr(index, "read_documents")
    assert span_reader.ask("Where does the lynx live?", tmp_path)[0].answer == "Oslo"


def test_ask_rejects_a_multiple_choice_model(choice_reader, tmp_path):
    with pytest.raises(UserError, match="needs a span model"):
        choice_reader.ask("Where does the otter live?", tmp_path)
