import json

import mmn_tf
from experiments.document_search import measure_document_search


def test_scores_on_one_article_for_each_question(tmp_path, monkeypatch, span_reader):
    monkeypatch.setattr(mmn_tf, "load", lambda model, force_answer=False: span_reader)
    cases = [
        ("The otter lives in Lima.", "Where does the otter live?", "Lima"),
        ("The lynx lives in Oslo.", "Where does the lynx live?", "Oslo"),
        ("Nothing happened.", "Who painted Guernica?", "Nothing"),
        ("The heron lives in Cairo.", "Where does the heron live?", "heron"),
    ]
    articles = [
        {"paragraphs": [{"context": context, "qas": [{"question": question, "answers": [{"text": answer}]}]}]}
        for context, question, answer in cases
    ]
    (tmp_path / "dev.json").write_text(json.dumps({"data": articles}))
    result = measure_document_search("model", tmp_path / "dev.json")
    expected = {"exact_match": 50, "f1": 50, "correct_file": 75, "abstention": 25}
    assert result["force_answer"] == result["top_passage"] == expected
    assert (result["file_count"], result["abstention_without_article"]) == (4, 25)
