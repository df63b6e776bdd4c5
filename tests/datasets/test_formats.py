"""Files as users save them give the same examples as clean ones; errors name their location."""

import csv
import io
import json
import shutil

import pytest

from mmn_tf import limits
from mmn_tf.config import CHOICE, SPAN
from mmn_tf.datasets.sources import read_examples, split_by_passage, stream_examples
from mmn_tf.errors import UserError
from mmn_tf.example import Example
from tests.helpers import EXAMPLES, write_lines

PASSAGE = 'Ana said, "Oslo;\nnot Porto". Café 𝄞.'
QUIZ = [
    Example("1", PASSAGE, "Where?", ("Porto", "Oslo", "it's 3"), 1),
    Example("2", "Up.", "Is it?", ("yes", "no"), 0),
]
ROWS = [[PASSAGE, "Where?", "Porto", "Oslo", "it's 3", "B"], ["Up.", "Is it?", "yes", "no", "", "A"]]
HEADER = ["passage", "question", "A", "B", "C", "answer"]
VALID_RECORD = {"passage": "Ana lives in Oslo.", "question": "Where?", "answer": "Oslo"}


def format_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def write_and_read(tmp_path, name, text, task):
    (tmp_path / name).write_bytes(text.encode())
    return read_examples(str(tmp_path / name), task)


RECORDS = [{"article": e.passage, "question": e.question, "options": e.options, "answer": "AB"[e.label]} for e in QUIZ]
FILE_CONTENTS = {
    "plain.csv": format_csv([HEADER, *ROWS]),
    "semicolons.CSV": "\ufeffsep=;\r\n" + format_csv([HEADER, *ROWS], delimiter=";"),
    "excel.txt": format_csv([HEADER, *ROWS], delimiter="\t"),
    "titled.csv": format_csv(
        [["My question bank", "", ""], [], [*HEADER, ""], [*ROWS[0], ""], [""] * 7, HEADER, ROWS[1]]
    ),
    "named.tsv": format_csv(
        [["Context ", "QUESTION", "Option 1", "option_b", "Choice C", "Correct answer"], *ROWS], delimiter="\t"
    ),
    "text-answers.csv": format_csv([HEADER, [*ROWS[0][:-1], "oslo"], [*ROWS[1][:-1], " a) "]]),
    "numpy-lists.csv": format_csv(
        [
            ["article", "question", "options", "answer"],
            [PASSAGE, "Where?", "['Porto' 'Oslo'\n \"it's 3\"]", "B"],
            ["Up.", "Is it?", '["yes", "no"]', "A"],
        ]
    ),
    "lines.jsonl": "\ufeff" + "\r\n\r\n".join(map(json.dumps, RECORDS)),
    "hugging-face.json": "\n".join(map(json.dumps, RECORDS)),
    "list.json": json.dumps(RECORDS, indent=2),
    "list.jsonl": json.dumps(RECORDS),
}


@pytest.mark.parametrize("name", FILE_CONTENTS)
def test_all_formats_give_same_examples(name, tmp_path):
    assert write_and_read(tmp_path, name, FILE_CONTENTS[name], CHOICE) == QUIZ


@pytest.mark.parametrize(
    ("answer", "start"),
    [
        ({"answer": "art"}, 11),  # The whole word, not the end of "start".
        ({"answer": "ART"}, 11),
        ({"answer": "with\xa0 art", "answer_start": float("nan")}, 6),
        ({"answer": " art", "answer_start": 10}, 11),
        ({"answer": "art", "answer_start": "2.0"}, 2),
        ({"answers": {"text": ["art", "x"], "answer_start": [2, 0]}}, 2),
        ({"answers": [{"text": "art", "answer_start": 11}]}, 11),
    ],
)
def test_answer_start_is_resolved(answer, start, tmp_path):
    path = write_lines(tmp_path / "a.jsonl", [{"context": "start with art", "question": "?"} | answer])
    assert read_examples(str(path), SPAN)[0].answer_start == start


def test_hugging_face_squad_as_csv(tmp_path):
    answers = "{'text': array(['art', \"it's\"], dtype=object), 'answer_start': array([2, 0], dtype=int32)}"
    (example,) = write_and_read(
        tmp_path, "a.csv", format_csv([["context", "question", "answers"], ["start art", "?", answers]]), SPAN
    )
    assert (example.answers, example.answer_start) == (("art", "it's"), 2)


@pytest.mark.parametrize("path", sorted(EXAMPLES.iterdir()), ids=lambda path: path.name)
def test_the_documented_examples_are_read(path):
    for example in read_examples(str(path), None):
        assert (
            example.options[example.label]
            if example.options
            else example.passage[example.answer_start :].startswith(example.answers[0])
        )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"passage": " \n"}, "the passage is empty"),
        ({"question": None}, "the question is missing"),
        ({"question": "\ud83d"}, "not valid Unicode"),
        ({"answer": "Porto"}, "is not in the passage"),
        ({"answer": ""}, "has no answer"),
        ({"passage": "Oslo  Oslo", "answer_start": 3}, "at 0 and at 6, equally far from answer_start 3"),
        ({"is_impossible": "maybe"}, "must be true, false"),
        ({"option_1": "a", "option_2": "b", "option_12": "c"}, "option 12 but no option 3"),
        ({"answer_start": -5}, "non-negative integer"),
        ({"answer": None, "answers": [], "is_impossible": False}, "has no answer"),
        ({"context": "Other."}, "two different values"),
        ({"options": ["Oslo"]}, "from 2 to 26 options"),
        ({"options": "Oslo, Porto"}, "must be a list"),
        ({"options": ["a", "b"], "answer": "C"}, "not one of the options"),
        ({"options": ["2", "1"], "answer": 1}, "counted from 0 or 1"),
        ({"options": ["the", "a"], "answer": "a"}, "ambiguous"),
        ({"passage": "a, " * (limits.MAX_PASSAGE_TOKENS // 2 + 1)}, "maximum length of 20,000 tokens"),
        ({"passage": " " * limits.MAX_TEXT_CHARACTERS + "a"}, "maximum length of 500,000 characters"),
        ({"passage": "!" * (limits.MAX_WORD_CHARACTERS + 1)}, "word that exceeds the maximum length"),
        ({"question": "a " * (limits.MAX_QUESTION_TOKENS + 1)}, "question exceeds the maximum length"),
        ({"options": ["a", "a " * (limits.MAX_OPTION_TOKENS + 1)]}, "option B exceeds the maximum length"),
    ],
)
def test_error_names_file_and_record(change, message, tmp_path):
    path = write_lines(tmp_path / "a.jsonl", [VALID_RECORD, VALID_RECORD | {"id": "bad"} | change])
    with pytest.raises(UserError, match=rf"^{path}: line 2 \(id 'bad'\): .*{message}"):
        read_examples(str(path), None)


def test_all_errors_are_reported_together(tmp_path):
    lines = [
        json.dumps(VALID_RECORD | {"id": 1}),
        "{broken",
        json.dumps(VALID_RECORD | {"id": "1"}),
        "3",
        json.dumps(VALID_RECORD | {"options": ["a", "b"]}),
    ]
    with pytest.raises(UserError) as raised:
        write_and_read(tmp_path, "a.jsonl", "\n".join(lines), SPAN)
    messages = ["not valid JSON", "same id", "must be an object", "has options"]
    for number, (line, message) in enumerate(zip(str(raised.value).splitlines(), messages, strict=True), 2):
        assert f"line {number}" in line and message in line


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"passage,question\nOne, two,Why?\n", "line 2: has more cells"),
        ("a.csv", b"passage,question,A,B,C,answer\nOne,Why?,x,y,B\n", "line 2: has 5 cells"),
        ("a.csv", b'passage,question\n"One,Why?\nTwo,Why?\n', "line 2: has a stray quote"),
        ("a.csv", b"passage,question,A,B,D\nOne,Why?,x,y,z\n", "no option C"),
        ("a.csv", b"passage,question,Question\n", "two columns"),
        ("a.csv", b"text,query\n", "no header row.*'text', 'query'.*--columns=passage=NAME,question=NAME"),
        ("a.csv", "passage,question\nCafé,Why?\n".encode("cp1252"), "save it as UTF-8"),
        ("a.json", b'{"data": [{"paragraphs": [{"qas": [{}]}]}]}', "the passage is missing"),
        ("a.jsonl", b"", "contains no questions"),
        ("a.xls", b"PK", "save it as"),
        ("a.xlsx", b"PK", "not an .xlsx workbook"),
        ("a.tar.gz", b"\x1f\x8b", "truncated"),
    ],
)
def test_invalid_file_is_rejected(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=message):
        list(stream_examples(str(tmp_path / name), None, labelled=False))


@pytest.mark.parametrize("kind", ["directory", "zip", "gztar"])
def test_race_splits_are_never_mixed(kind, tmp_path):
    for split in ("train", "dev"):
        shutil.copytree(EXAMPLES / "race", tmp_path / "RACE" / split)
    path = (
        tmp_path / "RACE"
        if kind == "directory"
        else shutil.make_archive(str(tmp_path / "RACE"), kind, tmp_path, "RACE")
    )
    dev = read_examples(f"{path}:dev", CHOICE)
    assert [(e.id, e.label, e.level) for e in dev] == [("middle1-0", 1, "middle"), ("middle1-1", 2, "middle")]
    assert read_examples(str(path), CHOICE, default_split="train") == dev
    with pytest.raises(UserError, match="contains train, dev; name one"):
        read_examples(str(path), CHOICE)


def test_split_by_passage_is_disjoint_and_order_independent():
    examples = [Example(i, f"Passage {i % 30}.", "Why?") for i in range(90)]
    train, dev = split_by_passage(examples)
    assert (len(train), len(dev)) == (81, 9)
    assert not {e.passage for e in train} & {e.passage for e in dev}
    assert split_by_passage(examples[::-1])[1] == dev[::-1]
