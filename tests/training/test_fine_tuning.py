import math
import random

import pytest

import mmn_tf
from mmn_tf.config import SPAN
from mmn_tf.datasets import synthetic
from mmn_tf.example import Example
from mmn_tf.storage import files
from mmn_tf.training.comparison import compute_change_interval
from mmn_tf.training.progress import Progress, select_best_evaluation
from tests.helpers import SPAN_RUN, assert_same_arrays, write_lines


def build_evaluations(scores, first_step):
    return [{"step": step, "scores": {"accuracy": score}} for step, score in enumerate(scores, first_step)]


def build_examples(count, cluster_size=1):
    return [Example(index, str(index // cluster_size), "") for index in range(count)]


def test_ties_select_earlier_weights_only_in_fine_tuning():
    assert select_best_evaluation(build_evaluations([50, 40, 50], 0))["step"] == 0
    assert select_best_evaluation(build_evaluations([50, 60, 60], 0))["step"] == 1
    assert select_best_evaluation(build_evaluations([50, 60, 60], 1))["step"] == 3


def test_recovery_from_an_initial_drop_does_not_count_towards_patience():
    assert Progress(evaluations=build_evaluations([90, 10, 20, 30], 0)).evaluations_since_improvement == 0
    assert Progress(evaluations=build_evaluations([90, 30, 20, 30], 0)).evaluations_since_improvement == 2


@pytest.mark.parametrize(("gains", "losses", "count"), [(0, 0, 5), (12, 3, 80), (0, 7, 30)])
def test_interval_matches_the_adjusted_wald_formula(gains, losses, count):
    before, after = zip(*[(0, 1)] * gains, *[(1, 0)] * losses, *[(1, 1)] * (count - gains - losses), strict=True)
    gain_rate, loss_rate = (gains + 1) / (count + 2), (losses + 1) / (count + 2)
    change = gain_rate - loss_rate
    margin = 1.96 * math.sqrt((gain_rate + loss_rate - change**2) / (count + 2))
    expected = (100 * (change - margin), 100 * (change + margin))
    assert compute_change_interval(build_examples(count), before, after) == pytest.approx(expected)


def test_interval_covers_the_true_change_when_a_passages_questions_are_correlated():
    rng, examples, covered_count = random.Random(0), build_examples(200, 4), 0
    for _ in range(300):
        before, after = ([score for _ in range(50) for score in [rng.random() < rate] * 4] for rate in (0.5, 0.6))
        low, high = compute_change_interval(examples, before, after)
        covered_count += low <= 10 <= high
    assert 0.9 < covered_count / 300 < 0.99


@pytest.fixture
def fine_tune(mmn, monkeypatch, tmp_path):
    """Fine-tunes the span fixture in `tmp_path / "run"`, and returns the log."""

    def run_command(train_records, dev_records, *arguments):
        messages = []
        monkeypatch.setattr(
            "mmn_tf.training.run_writer._log.handle", lambda record: messages.append(record.getMessage())
        )
        mmn(
            "train",
            f"--init_from={SPAN_RUN}",
            f"--train_data={write_lines(tmp_path / 'train.jsonl', train_records)}",
            f"--dev_data={write_lines(tmp_path / 'dev.jsonl', dev_records)}",
            f"--run_dir={tmp_path / 'run'}",
            "--cpu_replicas=1",
            *arguments,
        )
        return "\n".join(messages)

    return run_command


def test_harmful_fine_tuning_keeps_the_initial_weights(fine_tune, tmp_path):
    records = list(synthetic.generate_records("dev", SPAN))
    mislabelled_records = [record | {"answer": record["passage"].split()[1]} for record in records[20:84]]
    log = fine_tune(mislabelled_records, records[:20], "--learning_rate=0.1", "--epochs=4", "--max_steps=5")
    result = files.read_json(tmp_path / "run" / "result.json")
    assert result["best"] == result["evaluations"][0] and result["best"]["step"] == 0
    assert result["evaluations"][-1]["scores"]["f1"] < 50
    assert_same_arrays(*(files.read_arrays(run / "weights.npz") for run in (tmp_path / "run", SPAN_RUN)))
    assert "before fine-tuning 100.00, after 100.00" in log and "the run keeps them" in log
    assert "too small to choose weights on: it has 20" in log


def test_fine_tuning_on_long_answers_raises_the_bound_and_reports_the_gain_after_a_resume(fine_tune, tmp_path):
    rng, records = random.Random(0), []
    for _ in range(94):
        answer = " ".join(["otter", *rng.choices(["rice", "figs", "plums"], k=rng.randint(38, 48)), "boat"])
        records.append({"passage": f"It rained. The {answer}. Nobody knows.", "question": "What?", "answer": answer})
    arguments = records[:64], records[64:], "--learning_rate=0.03", "--epochs=10", "--patience=99"
    fine_tune(*arguments, "--max_steps=1")
    log = fine_tune(*arguments)
    evaluations = files.read_json(tmp_path / "run" / "result.json")["evaluations"]
    assert [evaluation["step"] for evaluation in evaluations].count(0) == 1
    assert f"before fine-tuning {evaluations[0]['scores']['f1']:.2f}, after 100.00" in log
    assert "(95% interval +" in log and "too small" not in log
    stored = files.read_json(tmp_path / "run" / "run.json")
    assert (stored["config"]["decoder"], stored["max_answer_tokens"]) == ("bounded", 75)
    answers = mmn_tf.load(tmp_path / "run").answer_batch(records[64:])
    assert [answer.answer.removeprefix("The ").removesuffix(".") for answer in answers] == [
        record["answer"] for record in records[64:]
    ]
