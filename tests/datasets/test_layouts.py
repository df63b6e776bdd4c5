"""Field names, option layouts and answer notations of public data sets and annotation tools."""

import csv
import json
import logging
import random
import unicodedata

import numpy as np
import pytest

import mmn_tf
from mmn_tf.config import CHOICE, SPAN
from mmn_tf.datasets import sources
from mmn_tf.datasets.validation import parse_example
from mmn_tf.errors import UserError
from mmn_tf.records.read_options import ReadOptions
from tests.helpers import ROOT, write_lines

LAYOUTS = ROOT / "tests" / "fixtures" / "layouts"  # Model-written.
KILN_OPTIONS = ("In a brick kiln", "In the kitchen", "At school", "In a pit")
TRAM_OPTIONS = ("At the zoo", "At the harbour", "At the depot")
BASE_RECORD = {"passage": "Ana lives in Oslo.", "question": "Where?"}


def read_examples(path, task=None, **read_options):
    return sources.read_examples(str(path), task, read_options=ReadOptions(**read_options))


@pytest.fixture
def read_records(tmp_path):
    def write_and_read(*records, **read_options):
        path = write_lines(tmp_path / "in.jsonl", [BASE_RECORD | record for record in records])
        return read_examples(path, **read_options)

    return write_and_read


@pytest.fixture
def warning_log(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("mmn_tf"), "handlers", [caplog.handler])
    monkeypatch.setattr(logging.getLogger("mmn_tf"), "propagate", False)
    return caplog


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("option-zero.csv", {"options": KILN_OPTIONS, "label": 0}),
        ("option-ten.csv", {"label": 9}),
        ("letter-as-text.csv", {"options": ("C", "D", "A"), "label": 2}),
        ("false-option.jsonl", {"options": ("True", "False"), "label": 0}),
        ("choices-object.jsonl", {"options": TRAM_OPTIONS, "label": 1}),
        ("answer-name.jsonl", {"options": TRAM_OPTIONS, "label": 1}),
        ("float-id.jsonl", {"id": 507}),
        ("answers-with-start.csv", {"answers": ("Porto",), "answer_start": 52}),
        ("answers-cell.csv", {"answers": ("Porto",), "answer_start": 52}),
        ("gzip.jsonl.gz", {"id": "1", "answer_start": 23}),
        ("context-qas.json", {"answers": ("a brick kiln",), "answer_start": 23}),
        ("negative-start.json", {"answers": ("a brick kiln",), "answer_start": 23}),
        ("equivalent-characters.csv", {"answer_start": 21}),
        ("shifted-offset.json", {"answers": ("Porto",), "answer_start": 49}),
    ],
)
def test_layout_is_read(name, expected):
    example = read_examples(LAYOUTS / name)[-1]
    assert {field: repr(getattr(example, field)) for field in expected} == {k: repr(v) for k, v in expected.items()}


@pytest.mark.parametrize(
    ("name", "task", "message"),
    [
        ("answer-inside-word.csv", SPAN, "line 2: the answer 'B' is not in the passage as a whole word"),
        ("answer-inside-word.csv", CHOICE, "line 2 and 1 more: has no options.*'answer_c'.*--columns=options="),
        ("quotes.tsv", SPAN, "line 2: has a stray quote that merges the rows up to line 3"),
        ("truncated.tar", CHOICE, "truncated"),
        ("encrypted.zip", CHOICE, "is encrypted"),
        ("option-names.csv", CHOICE, "fields found: 'id', 'context', 'question', 'answer0'.*--columns=options="),
        ("passage-name.jsonl", CHOICE, "fields found: 'flores_passage'.*--columns=passage="),
    ],
)
def test_layout_is_rejected(name, task, message):
    with pytest.raises(UserError, match=message):
        read_examples(LAYOUTS / name, task)


@pytest.mark.parametrize(
    ("name", "columns", "label_base"),
    [
        ("option-names.csv", "options=answer0+answer1+answer2+answer3", 0),
        ("option-names.csv", "options=Answer 0 + answer1+answer2+answer3, answer=label", 0),
        (
            "passage-name.jsonl",
            "passage=flores_passage,options=mc_answer1+mc_answer2+mc_answer3+mc_answer4,answer=correct_answer_num",
            1,
        ),
    ],
)
def test_columns_and_label_base_read_unknown_layout(name, columns, label_base):
    (example,) = read_examples(LAYOUTS / name, CHOICE, columns=columns, label_base=label_base)
    assert (example.options, example.label) == (KILN_OPTIONS, 0)
    with pytest.raises(UserError, match="--label_base"):
        read_examples(LAYOUTS / name, CHOICE, columns=columns)


def test_columns_override_default_names(read_records):
    record = {"q": "Who?", "a": "Ana", "answer": "Oslo", "Text, full": "So Ana left."}
    (example,) = read_records(record, columns="question=q,passage=Text, full,answer=a")
    assert (example.question, example.options, example.answers, example.answer_start) == ("Who?", (), ("Ana",), 3)


@pytest.mark.parametrize(
    ("read_options", "message"),
    [
        ({"columns": "id=Number"}, "has no field 'Number'; fields found: 'passage', 'question', 'answer'"),
        ({"columns": "pasage=Text"}, "expected FIELD=NAME"),
        ({"columns": "options=A+"}, "expected FIELD=NAME"),
        ({"columns": "passage=A,passage=B"}, "mapped twice"),
        ({"columns": "passage=A,question=a"}, "used twice"),
        ({"encoding": "hex"}, "not a text encoding"),
        ({"label_base": 2}, "must be 0 or 1"),
    ],
)
def test_invalid_read_options_are_rejected(read_options, message, read_records):
    with pytest.raises(UserError, match=message):
        read_records({"answer": "Oslo"}, **read_options)


@pytest.mark.parametrize("seed", range(30))
def test_option_columns_in_any_notation_and_order_give_same_options(seed, tmp_path):
    rng = random.Random(seed)
    options = tuple(f"text {index}" for index in range(rng.randint(2, 26)))
    label, label_base = rng.randrange(len(options)), rng.choice([0, 1])
    template = rng.choice(["{letter}", "Option {letter}", "choice_{letter}", "option{index}", "Choice {number}"])
    cells = [
        (template.format(letter=chr(65 + index), index=index, number=index + 1), option)
        for index, option in enumerate(options)
    ]
    answer = rng.choice([chr(65 + label), options[label], label + label_base, float(label + label_base)])
    cells += [*BASE_RECORD.items(), (rng.choice(["answer", "Label", "answerKey", "Correct Answer"]), answer)]
    rng.shuffle(cells)
    with (tmp_path / "in.csv").open("w", newline="") as file:
        csv.writer(file).writerows(zip(*cells, strict=True))
    for path in (tmp_path / "in.csv", write_lines(tmp_path / "in.jsonl", [dict(cells)])):
        (example,) = read_examples(path, label_base=label_base)
        assert (example.options, example.label) == (options, label)


@pytest.mark.parametrize(
    "record",
    [
        {"options": {"2": "y", "1": "x"}, "answer": "B"},
        {"options": {"B": "y", "A": "x"}, "answer": "y", "label": "easy"},
        {"choices": [{"label": "B", "text": "x"}, {"label": "A", "text": "y"}], "answerKey": "A"},
        {"A": "x", "B": "y", "C": float("nan"), "answer": "B"},
    ],
)
def test_nested_option_layouts(record, read_records):
    (example,) = read_records(record)
    assert (example.options, example.label) == (("x", "y"), 1)


@pytest.mark.parametrize("answer", ["Léon's\xa0café", "Léon’s  café", "LE\u0301ON'S café"])
def test_equivalent_answer_text_selects_option(answer, read_records):
    assert read_records({"options": ["Leon's cafe", "Léon's café"], "answer": answer})[0].label == 1


def test_numpy_values_are_accepted():
    record = BASE_RECORD | {"id": np.int64(7), "options": np.array(["x", "y"]), "answer": np.str_("B")}
    (example,) = mmn_tf.read_examples([record], CHOICE)
    assert (json.dumps(example.id), example.options, example.label) == ("7", ("x", "y"), 1)
    assert parse_example(BASE_RECORD | {"options": list(np.arange(2))}, 1, CHOICE).options == ("0", "1")


@pytest.mark.parametrize(("other_answer", "expected_label"), [("y", 2), ("B", 0)])
def test_later_answers_decide_between_letter_and_text(other_answer, expected_label, read_records):
    examples = read_records(
        {"options": ["C", "D", "A"], "answer": "A"}, {"options": ["x", "y"], "answer": other_answer}
    )
    assert [example.label for example in examples] == [expected_label, 1]


@pytest.mark.parametrize("other_answers", [[], ["y", "B"]])
def test_letter_or_text_is_rejected_if_file_does_not_decide(other_answers, read_records):
    others = [{"options": ["x", "y"], "answer": answer} for answer in other_answers]
    with pytest.raises(UserError, match=r"line 1: the answer 'A' is ambiguous.*write \(A\) or \(C\)"):
        read_records({"options": ["C", "D", "A"], "answer": "A"}, *others)
    assert read_records({"options": ["C", "D", "A"], "answer": "(C)"}, *others)[0].label == 2


def test_race_layout_answers_are_always_letters(tmp_path):
    article = {"article": "Up.", "questions": ["Which?"], "options": [["C", "D", "A"]], "answers": ["A"]}
    assert read_examples(write_lines(tmp_path / "1.txt", [article]))[0].label == 0


@pytest.mark.parametrize(("answer", "label_base"), [(0, 1), (2, 0)])
def test_index_out_of_range_is_rejected(answer, label_base, read_records):
    with pytest.raises(UserError, match=f"with --label_base={label_base}"):
        read_records({"options": ["0", "2"], "answer": answer}, label_base=label_base)


@pytest.mark.parametrize(
    "cell",
    [
        '{"answer_start": [13], "text": ["Oslo"]}',
        "[{'text': 'Oslo', 'answer_start': np.int64(13)}]",
        "{'answer_start': array([13], dtype=int32), 'text': array(['Oslo'], dtype=object)}",
    ],
)
def test_answers_stored_in_one_cell(cell, read_records):
    (example,) = read_records({"passage": "Oslo? Yes in Oslo.", "answers": cell})
    assert (example.answers, example.answer_start) == (("Oslo",), 13)


@pytest.mark.parametrize("value", [True, 1, "TRUE", "1.0", " yes"])
def test_is_impossible_spellings(value, read_records):
    (example,) = read_records({"answer": "Oslo", "is_impossible": value})
    assert (example.is_impossible, example.answers, example.answer_start) == (True, (), None)
    assert read_records({"answer": "Oslo", "is_impossible": "FALSE"})[0].answer_start == 13


@pytest.mark.parametrize("seed", range(20))
def test_shifted_offsets_move_to_nearest_word_and_are_counted(seed, read_records, warning_log):
    rng = random.Random(seed)
    words = ["Porto", *rng.choices(["Porto", "Portos", "and", "𝄞\r\n"], k=40)]
    passage = " ".join(words)
    starts = [len(" ".join([*words[:index], ""])) for index, word in enumerate(words) if word == "Porto"]
    expected_starts = rng.choices(starts, k=5)
    shifts = [rng.choice([0, 1, 2]), 1, 2, 0, 2]
    records = [
        {"passage": passage, "answer": "Porto", "answer_start": start + shift}
        for start, shift in zip(expected_starts, shifts, strict=True)
    ]
    assert [example.answer_start for example in read_records(*records)] == expected_starts
    assert f"corrected {np.count_nonzero(shifts)} answer_start" in warning_log.text


@pytest.mark.parametrize("passage_form", ["NFC", "NFD"])
@pytest.mark.parametrize("answer_form", ["NFC", "NFD"])
@pytest.mark.parametrize("offset", [None, 0])
def test_equivalent_accents_and_quotes_match(passage_form, answer_form, offset, read_records):
    prefix, span = (unicodedata.normalize(passage_form, text) for text in ("À ", "“Léon’s” café"))
    answer = unicodedata.normalize(answer_form, '"Léon\'s" café')
    (example,) = read_records({"passage": f"{prefix}{span}.", "answer": answer, "answer_start": offset})
    assert (example.answers, example.answer_start) == ((span,), len(prefix))


@pytest.mark.parametrize(("passage", "answer"), [("A cafe\u0301.", "cafe"), ("Start.", "art"), ("In a pit.", "A")])
def test_partial_word_or_option_letter_does_not_match(passage, answer, read_records):
    with pytest.raises(UserError, match="as a whole word"):
        read_records({"passage": passage, "answer": answer})


def test_optional_labels_warn_instead_of_failing(tmp_path, warning_log):
    records = [BASE_RECORD | {"options": ["x", "y"], "answer": answer} for answer in ("B", "", "Z")]
    examples = sources.stream_examples(str(write_lines(tmp_path / "in.jsonl", records)), CHOICE, "optional")
    assert [example.label for example in examples] == [1, None, None]
    assert "Ignored 1 invalid answer" in warning_log.text and "line 3" in warning_log.text
