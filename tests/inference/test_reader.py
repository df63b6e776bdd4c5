import itertools

import numpy as np
import pytest
import tensorflow as tf

import mmn_tf
from mmn_tf import limits
from mmn_tf.example import Example
from mmn_tf.inference import memory, reader
from mmn_tf.storage import files
from tests.helpers import EDGE_CASE_PASSAGES, SPAN_RUN

PASSAGE, QUESTION = "The lynx lives in Oslo. The otter lives in New Delhi.", "Where does the otter live?"
FILLER = "It rained all week. "


@pytest.mark.parametrize("passage", EDGE_CASE_PASSAGES)
def test_offsets_index_the_original_passage(passage, span_reader):
    answer = span_reader.answer(passage, QUESTION, top_k=10)
    assert all(passage[span.start : span.end] == span.answer and span.answer for span in answer.spans)
    offsets = sorted((span.start, span.end) for span in answer.spans)
    assert all(first[1] <= second[0] for first, second in itertools.pairwise(offsets))
    assert answer.spans[0] == span_reader.answer(passage, QUESTION)
    probabilities = [span.probability for span in answer.spans]
    assert probabilities == sorted(probabilities, reverse=True)
    assert 0 < sum(probabilities) < 1.0001


@pytest.mark.parametrize("options", [["Oslo", "", "Lima"], ["?", "/"], ["a", "Oslo", "a", "b", "c", "d"], ["", " "]])
def test_each_option_gets_a_probability_at_any_index(options, choice_reader):
    probabilities = choice_reader.answer(PASSAGE, "_ .", options).probabilities
    assert len(probabilities) == len(options)
    assert sum(probabilities) == pytest.approx(1)
    assert choice_reader.answer(PASSAGE, "_ .", options[::-1]).probabilities == pytest.approx(
        probabilities[::-1], abs=1e-5
    )
    for i, j in itertools.combinations(range(len(options)), 2):
        assert options[i] != options[j] or probabilities[i] == pytest.approx(probabilities[j], abs=1e-6)


def test_predictions_are_invariant_to_quote_style_and_whitespace(choice_reader):
    typed = choice_reader.answer('It\'s "Oslo" now.', "Where's it?", ["Oslo", "isn't"])
    assert (
        choice_reader.answer("It’s\xa0“Oslo”\r\nnow.", " Where’s it?", ["Oslo", "isn’t"]).probabilities
        == typed.probabilities
    )


def test_batched_predictions_match_single_predictions(choice_reader, span_reader):
    records = [{"passage": FILLER * n + PASSAGE, "question": QUESTION + " Say." * (n % 3)} for n in (0, 200, 1, 5)]
    for record, batched in zip(records, span_reader.answer_batch(records), strict=True):
        assert batched.as_record() == pytest.approx(span_reader.answer(**record).as_record(), abs=1e-5)
    records = [
        record | {"options": ["Oslo", "New Delhi", "Riga", "x y z", "w"][: 2 + i]} for i, record in enumerate(records)
    ]
    for record, batched in zip(records, choice_reader.answer_batch(records), strict=True):
        assert batched.probabilities == pytest.approx(choice_reader.answer(**record).probabilities, abs=1e-5)


def test_maximum_passage_is_not_truncated_and_longer_is_rejected(span_reader):
    passage = FILLER * (limits.MAX_PASSAGE_TOKENS // 5 - 2) + "So so so so. The otter lives in Lima"
    assert span_reader.answer(passage, QUESTION).answer == "Lima"
    with pytest.raises(ValueError, match="passage exceeds the maximum length of 20,000 tokens"):
        span_reader.answer(passage + ".", QUESTION)


def test_invalid_records_raise_named_errors(choice_reader, span_reader):
    with pytest.raises(ValueError, match="has no options"):
        choice_reader.answer(PASSAGE, QUESTION)
    with pytest.raises(ValueError, match=r"records\[1\]: the question is empty"):
        span_reader.answer_batch([{"passage": PASSAGE, "question": question} for question in (QUESTION, "")])


def test_streaming_preserves_order_with_bounded_read_ahead(span_reader, monkeypatch):
    monkeypatch.setattr(reader, "_MAX_WINDOW_EXAMPLES", 10)
    numbers = itertools.count()
    infinite_examples = (Example(i, FILLER * (i % 7) + PASSAGE, QUESTION) for i in numbers)
    answered = list(itertools.islice(span_reader.stream(infinite_examples), 25))
    assert [example.id for example, _ in answered] == list(range(25))
    assert all(answer.end == len(example.passage) - 1 for example, answer in answered)
    assert next(numbers) <= 25 + 2 * 10


def test_an_ensemble_averages_start_and_end_probabilities(span_run_copy, span_reader):
    weights = files.read_arrays(span_run_copy / "weights.npz")
    files.write_arrays(
        span_run_copy / "weights.npz", weights | {name: 0 * weights[name] for name in weights if "_score" in name}
    )
    member_probabilities = span_reader.ensemble.compute_probabilities(
        {"passage": tf.constant([["in", "Lima", "now"]]), "question": tf.constant([["Where"]])}
    )
    start, end = ((part.numpy()[0] + 1 / 3) / 2 for part in member_probabilities)  # The other member is now uniform.
    assert mmn_tf.load(SPAN_RUN, span_run_copy).answer("in Lima now", "Where").probability == pytest.approx(
        np.triu(np.outer(start, end)).max()
    )


def test_top_k_lists_a_repeated_answer_once(span_reader):
    answers = [span.answer for span in span_reader.answer("The otter lives in Lima. " * 4, QUESTION, top_k=10).spans]
    assert answers[0] == "Lima"
    assert len(answers) == len(set(answers)) > 1
    assert "." not in answers


def test_default_decoder_is_bounded_and_joint_is_not(span_reader, monkeypatch):
    def return_peaks_at_both_ends(self, texts):
        length = tf.shape(texts["passage"])[1]
        return [tf.one_hot([index], length) * 0.9 + 0.001 for index in (0, length - 1)]

    monkeypatch.setattr("mmn_tf.inference.ensemble.Ensemble.compute_probabilities", return_peaks_at_both_ends)
    for arguments, word_count, is_whole_passage in [
        ({}, 30, True),
        ({}, 31, False),
        ({"decoder": "joint"}, 90, True),
        ({"max_answer_tokens": 40}, 40, True),
    ]:
        passage = " ".join(["word"] * word_count)
        assert (mmn_tf.load(SPAN_RUN, **arguments).answer(passage, QUESTION).answer == passage) == is_whole_passage


def test_trailing_empty_options_are_padding(choice_reader):
    options = ["Riga", "", "Cairo"]
    expected = choice_reader.answer(PASSAGE, QUESTION, options)
    records = [
        {"passage": PASSAGE, "question": QUESTION, "options": options + padding} for padding in ([""], [" ", ""])
    ]
    for record, actual in zip(records, choice_reader.answer_batch(records), strict=True):
        assert actual.probabilities[:3] == pytest.approx(expected.probabilities, abs=1e-5)
        assert actual.probabilities[3:] == [0] * (len(record["options"]) - 3)
    assert expected.probabilities[1] > 0


def test_passage_with_a_long_url_is_answered(span_reader):
    url = "https://example.org/?" + "key=a-b,c&" * 298
    assert span_reader.answer(f"{url} {PASSAGE}", QUESTION).answer == "New Delhi"


def test_batch_over_the_memory_budget_is_split(span_reader, monkeypatch):
    records = [{"passage": FILLER * count + PASSAGE, "question": QUESTION} for count in range(5)]
    expected, batch_sizes, predict = span_reader.answer_batch(records), [], span_reader._predict
    monkeypatch.setattr(memory, "BUDGET_BYTES", 1)
    monkeypatch.setattr(
        span_reader, "_predict", lambda batch: batch_sizes.append(len(batch["passage"])) or predict(batch)
    )
    assert [answer.start for answer in span_reader.answer_batch(records)] == [answer.start for answer in expected]
    assert batch_sizes == [1] * 5


def test_allocation_failure_is_reported_as_out_of_memory(span_reader, monkeypatch):
    monkeypatch.setattr(span_reader, "_predict", lambda _: tf.random.uniform([2**28, 2**28]))
    with pytest.raises(ValueError, match=r"^the batch of record '1': out of memory[^\n]*$"):
        span_reader.answer(PASSAGE, QUESTION)
