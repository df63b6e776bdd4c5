from experiments.bench.tables import format_speed_tables, merge_measurements
from experiments.markdown import RESULTS
from mmn_tf.storage import files


def test_a_section_replaces_only_its_own_figures():
    stored = {
        "help": 1,
        "ask": {"old": 2},
        "models": {"mmn": {"train": 3, "stock": {"torch": 4}}, "mpcm": {"train": 5}},
    }
    merged = merge_measurements(stored, {"ask": {"new": 6}, "models": {"mmn": {"stock": {"keras": 7}}}})
    expected_models = {"mmn": {"train": 3, "stock": {"keras": 7}}, "mpcm": {"train": 5}}
    assert merged == {"help": 1, "ask": {"new": 6}, "models": expected_models}
    assert merge_measurements(stored, {}) == stored


def test_tables_have_rows_only_for_the_sections_that_have_run():
    result = files.read_json(RESULTS / "speed" / "latest.json")
    result.pop("serve", None)
    result["distilbert"] = {"model": "m", "question_count": 5, "transformers": "1", "rate": 20, "baseline_rate": 10}
    for figures in result["models"].values():
        del figures["python_one"]
    text = "\n".join(format_speed_tables(result).values())
    assert "| `m` on 5 questions of SQuAD dev, examples/s | 20.0 |" in text
    assert "mmn serve" not in text and "One question from Python" not in text
