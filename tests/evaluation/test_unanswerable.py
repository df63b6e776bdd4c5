"""Reading and scoring unanswerable questions."""

import json

import pytest

import mmn_tf
from mmn_tf.evaluation.analysis import compute_metrics_by_group
from mmn_tf.evaluation.metrics import compute_metrics
from mmn_tf.example import Example

RECORD = {"passage": "Ana moved to New York.", "question": "Where?"}


@pytest.mark.parametrize(
    "label",
    [
        {"answers": []},
        {"answers": "[]"},
        {"answers": {"text": [], "answer_start": []}},
        {"answers": "{'text': array([], dtype=object), 'answer_start': array([], dtype=int32)}"},
        {"answer": "", "is_impossible": "TRUE"},
        {"is_impossible": True},
    ],
)
def test_unanswerable_records(label):
    examples = mmn_tf.read_examples([RECORD | label])
    assert examples == [Example("1", **RECORD, is_impossible=True)] == mmn_tf.read_examples(examples)


@pytest.mark.parametrize("record", [RECORD | {"answer": " "}, RECORD | {"answers": None}, Example(1, **RECORD)])
def test_missing_answer_is_an_error_and_not_unanswerable(record):
    with pytest.raises(mmn_tf.UserError, match="has no answer"):
        mmn_tf.read_examples([record])


def test_score_follows_squad_2(data_dir, mmn):
    cases = [  # The correct answers and the prediction.
        (["New York"], "the new york"),
        (["New York"], "York"),
        (["New York", "."], ""),  # v1.1 accepts this.
        (["."], ""),
        ([], ""),
        ([], "The."),
        ([], "Ana"),
    ]
    questions = [
        {"id": f"q{index}", "question": "Where?", "is_impossible": not answers}
        | {"answers": [{"text": text, "answer_start": RECORD["passage"].index(text)} for text in answers]}
        for index, (answers, _) in enumerate(cases)
    ]
    (data_dir / "squad2").mkdir()
    document = {"version": "v2.0", "data": [{"paragraphs": [{"context": RECORD["passage"], "qas": questions}]}]}
    (data_dir / "squad2" / "dev-v2.0.json").write_text(json.dumps(document))
    predictions = {f"q{index}": prediction for index, (_, prediction) in enumerate(cases)}
    (data_dir / "predictions.json").write_text(json.dumps(predictions))

    scores = json.loads(mmn("score", data_dir / "predictions.json", "--data=squad2:dev", "--json"))
    assert scores == pytest.approx(
        {"exact_match": 400 / 7, "f1": (400 + 200 / 3) / 7, "count": 7}
        | {"exact_match_answerable": 50, "f1_answerable": (200 + 200 / 3) / 4, "count_answerable": 4}
        | {"exact_match_unanswerable": 200 / 3, "f1_unanswerable": 200 / 3, "count_unanswerable": 3}
    )
    examples = mmn_tf.read_examples("squad2:dev")
    assert compute_metrics(examples[2:3], predictions) == {"exact_match": 100, "f1": 0, "count": 1}
    assert compute_metrics_by_group(examples, predictions)["words in the answer"]["none"]["count"] == 3
