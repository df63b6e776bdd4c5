"""Usage: mmn ask QUESTION PATH... [--model=MODEL] [--top_k=N] [--json]
       mmn ask PATH...

Answers a question from text, Markdown, HTML and PDF files, or directories of them.
If the first argument is an existing path, reads one question from each line of standard input.
"""

import json
import logging
import os
import sys
from collections.abc import Iterator

from absl import flags

from mmn_tf import limits
from mmn_tf.api import load_reader
from mmn_tf.cli import common
from mmn_tf.documents.answer import DocumentAnswer
from mmn_tf.documents.index import IndexCache
from mmn_tf.documents.printable import escape_unprintable, format_single_line
from mmn_tf.documents.search import check_span_task, find_answers, validate_question
from mmn_tf.errors import UserError
from mmn_tf.runs import find_runs
from mmn_tf.tasks import TASKS

DEFAULT_MODEL = "mpcm-squad2"
_NO_ANSWER_MESSAGE = "No answer found."
_HIGHLIGHT, _RESET = "\x1b[1;4m", "\x1b[0m"  # Bold and underlined.

_log = logging.getLogger(__name__)


def define_flags(values: flags.FlagValues) -> None:
    doc = f"A span model (default {DEFAULT_MODEL}); repeat for an ensemble."
    flags.DEFINE_multi_string("model", [DEFAULT_MODEL], doc, flag_values=values)
    flags.DEFINE_integer("top_k", 1, "The maximum number of distinct answers.", 1, limits.MAX_TOP_K, flag_values=values)
    flags.DEFINE_bool("json", False, "Write one line of JSON for each answer.", flag_values=values)
    flags.DEFINE_string("encoding", "utf-8", "Encoding of every file but PDFs (default utf-8).", flag_values=values)
    common.define_force_answer_flag(values)


def run(arguments: list[str], values: flags.FlagValues) -> None:
    question, paths = _parse_arguments(arguments)
    runs = find_runs(values.model, force_answer=values.force_answer)
    check_span_task(TASKS[runs[0].config.model.task])
    index_cache = IndexCache()
    index = index_cache.load_index(paths, values.encoding)
    reader = load_reader(runs)
    if question is not None:
        _print_answers(find_answers(reader, index, question, values.top_k), values.json)
        return
    for question in _read_questions():
        answers = find_answers(reader, index_cache.load_index(paths, values.encoding), question, values.top_k)
        if not values.json and not sys.stdin.isatty():
            _print_text(f"> {format_single_line(question)}")
        _print_answers(answers, values.json, question=question)


def _parse_arguments(arguments: list[str]) -> tuple[str | None, list[str]]:
    """Returns the question, if there is one, and the paths."""
    if arguments and os.path.exists(os.path.expanduser(arguments[0])):
        return None, arguments
    if len(arguments) < 2:
        received = f"; {arguments[0]!r} is not one" if arguments else ""
        raise UserError(f'name a file or directory to search, as in: mmn ask "Who wrote it?" docs/{received}')
    return validate_question(arguments[0]), arguments[1:]


def _read_questions() -> Iterator[str]:
    """Yields the lines of standard input that are not blank. On a terminal, an invalid one does not end the session."""
    is_terminal = sys.stdin.isatty()
    if is_terminal:
        import readline  # noqa: F401 (it adds line editing and history to `input`)

        _log.info("Type a question, or Ctrl-D to exit.")
    while True:
        try:
            line = input("> " if is_terminal and sys.stdout.isatty() else "").removeprefix("\ufeff").strip()
            if line:
                yield validate_question(line)
        except EOFError:
            return
        except UnicodeDecodeError as error:
            raise UserError(f"standard input: is not {error.encoding.upper()} text") from error
        except UserError as error:
            if not is_terminal:
                raise
            _log.error("mmn: %s", error)


def _print_answers(answers: list[DocumentAnswer], is_json: bool, **extra_fields: str) -> None:
    if not answers:
        print(_NO_ANSWER_MESSAGE, file=sys.stderr if is_json else sys.stdout)
    for answer in answers:
        _print_text(json.dumps(extra_fields | answer.as_record()) if is_json else _format_answer(answer))
    sys.stdout.flush()


def _print_text(text: str) -> None:
    """Escapes the characters that standard output's encoding lacks."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))


def _format_answer(answer: DocumentAnswer) -> str:
    start, end = answer.start_in_sentence, answer.start_in_sentence + len(answer.answer)
    prefix, text, suffix = map(format_single_line, (answer.sentence[:start], answer.answer, answer.sentence[end:]))
    has_highlight = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    location = escape_unprintable(answer.path) + (f", page {answer.page}" if answer.page else f":{answer.line}")
    return (
        f"{text}  ({location}, probability {answer.probability:.1%})\n"
        f"    {prefix}{f'{_HIGHLIGHT}{text}{_RESET}' if has_highlight else text}{suffix}"
    )
