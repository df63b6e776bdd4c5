import pytest

from mmn_tf.evaluation.analysis import compute_confidence_intervals, compute_metrics_by_group
from mmn_tf.evaluation.metrics import compute_metrics
from mmn_tf.evaluation.paper_scores import format_score_table, get_paper_scores
from mmn_tf.example import Example


@pytest.mark.parametrize(
    ("prediction", "exact_match", "f1"),
    [
        ("The  Red-Sea, coast!", 100, 100),
        ("coast", 0, 200 / 3),
        ("an old harbour wall", 0, 80),  # The best over the answers.
        ("old old old", 0, 40),  # A word counts as often as the answer has it.
        ("the", 0, 0),
    ],
)
def test_squad_metrics_match_their_definition(prediction, exact_match, f1):
    example = Example(1, "", "", answers=("redsea coast", "the old harbour"))
    assert compute_metrics([example], {"1": prediction}) == pytest.approx(
        {"exact_match": exact_match, "f1": f1, "count": 1}
    )


def test_accuracy_by_level_and_type_counts_missing_prediction_as_wrong():
    cases = [("middle", "Why is it?"), ("high", "It is _ ."), ("high", "Which is TRUE?"), ("high", "So why?")]
    examples = [Example(i, "", question, ("x", "y"), 1, level=level) for i, (level, question) in enumerate(cases)]
    predictions = {"0": "B", "1": "b", "2": "A"}
    assert compute_metrics(examples, predictions) == pytest.approx(
        {"accuracy": 50, "accuracy_middle": 100, "accuracy_high": 100 / 3, "count": 4}
    )
    by_type = compute_metrics_by_group(examples, predictions)["question type"]
    assert {name: scores["accuracy"] for name, scores in by_type.items()} == {
        "why": 50,
        "true/false": 0,
        "fill in blank": 100,
    }


def test_confidence_interval_clusters_errors_by_passage():
    def compute_margin(get_passage_id):
        examples = [Example(i, str(get_passage_id(i)), "", ("x", "y"), i // 200) for i in range(400)]
        return compute_confidence_intervals(examples, {str(i): "A" for i in range(400)})["accuracy"]

    assert compute_margin(lambda i: i) == pytest.approx(1.96 * 50 / 400**0.5)
    assert compute_margin(lambda i: i // 4) == pytest.approx(1.96 * 50 / 100**0.5)


def test_paper_scores_are_compared_only_with_the_papers_decoder():
    assert get_paper_scores("mpcm", "squad:dev", "joint") == {"exact_match": 66.1, "f1": 75.8}
    assert get_paper_scores("mpcm", "squad:dev", "bounded") == get_paper_scores("mpcm", "squad:dev", "short") == {}
    assert "paper 75.8 (with --decoder=joint)" in format_score_table({"f1": 77.0, "count": 9}, {"f1": 75.8}, "joint")
