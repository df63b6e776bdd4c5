"""JSON: JSON Lines, a list of records, SQuAD's nested layout, and RACE's articles."""

import json
from collections.abc import Iterator
from typing import Any

from mmn_tf.datasets.readers.input_file import InputFile
from mmn_tf.errors import UserError
from mmn_tf.example import Record


def read_json_records(source: InputFile) -> Iterator[Record]:
    """Streams JSON Lines, whatever the suffix (Hugging Face writes them as .json). A single document is read whole."""
    with source.open_text() as file:
        lines = (line for line in file if line.strip())
        first_line = next(lines, "{}").strip()
        is_json_lines = first_line not in ("[", "{") and (
            source.suffix in (".jsonl", ".ndjson") or (next(lines, None) and isinstance(parse_json(first_line), dict))
        )
    with source.open_text() as file:
        if is_json_lines:
            for line_number, line in enumerate(file, 1):
                if line.strip():
                    yield from flatten_records(f"{source.name}: line {line_number}", parse_json(line))
        elif (text := file.read()).strip():
            yield from flatten_records(source.name, parse_json(text, is_document=True))


def parse_json(text: str, is_document: bool = False) -> Any | UserError:
    """Returns the parsed value or the error, which has the line number if `is_document`."""
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        return UserError(f"{f'line {error.lineno}: ' if is_document else ''}is not valid JSON ({error.msg})")
    except RecursionError:
        return UserError("is nested too deeply")
    except ValueError:  # From Python's limit on integer parsing.
        return UserError("has a number with too many digits; write it as a string")


def flatten_records(location: str, document: Any) -> Iterator[Record]:
    """Yields one record for each question in a parsed document."""
    match document:
        case list():
            for number, entry in enumerate(document, 1):
                yield from flatten_records(f"{location}: record {number}", entry)
        case {"data": list(entries)} if "question" not in document:
            yield from flatten_records(location, entries)
        case {"paragraphs": list(paragraphs)} if "question" not in document and all(
            isinstance(entry, dict) for entry in paragraphs
        ):
            for paragraph in paragraphs:
                yield from flatten_records(location, paragraph)
        case {"qas": list()}:
            yield from _flatten_questions(location, document, "qas")
        case {"questions": [dict(), *_]}:
            yield from _flatten_questions(location, document, "questions")
        case {"article": _, "questions": list(), "options": list()}:
            yield from _flatten_race_article(location, document)
        case _:
            yield Record(location, document)


def _flatten_questions(location: str, parent: dict[str, Any], key: str) -> Iterator[Record]:
    """Each entry of `parent[key]` inherits the parent's fields, except its id."""
    inherited = {name: value for name, value in parent.items() if name not in (key, "id")}
    for number, entry in enumerate(parent[key], 1):
        yield Record(f"{location}: question {number}", inherited | entry if isinstance(entry, dict) else entry)


def _flatten_race_article(location: str, article: dict[str, Any]) -> Iterator[Record]:
    article_id, questions, option_lists = str(article.get("id", "")), article["questions"], article["options"]
    answers = article.get("answers") or [None] * len(questions)
    lengths = len(questions), len(option_lists), len(answers) if isinstance(answers, list | str) else 1
    if len(set(lengths)) > 1 or not isinstance(answers, list | str):
        message = "questions, options and answers must be lists of equal length; received {}, {} and {}"
        yield Record(location, UserError(message.format(*lengths)))
        return
    for index, (question, options, answer) in enumerate(zip(questions, option_lists, answers, strict=True)):
        example_id = f"{article_id.removesuffix('.txt')}-{index}" if article_id else None
        fields = {"id": example_id, "passage": article["article"], "question": question, "options": options}
        fields |= {"answer": answer, "example_id": article_id}
        yield Record(f"{location}: question {index + 1}", fields, has_letter_answer=True)
