"""The types that data sources produce: unvalidated records and validated examples."""

from dataclasses import dataclass
from typing import Any, NamedTuple


@dataclass(frozen=True, slots=True)
class Example:
    """A question. Multiple choice has `options` and `label`; a span question has `answers` and `answer_start`."""

    id: str | int
    passage: str
    question: str
    options: tuple[str, ...] = ()
    label: int | None = None
    answers: tuple[str, ...] = ()  # All correct answers. Training uses the first,
    answer_start: int | None = None  # which starts at this code point of the passage.
    level: str = ""  # RACE's "middle" or "high".
    is_impossible: bool = False  # Whether the label is "no answer", as in SQuAD 2.0. `answers` is then empty.


class Record(NamedTuple):
    """One unvalidated question from a reader."""

    location: str  # The file and line, for error messages.
    fields: Any  # Values under the file's own names, or the UserError that prevented parsing.
    cells: tuple[tuple[str, str], ...] = ()  # For a table row, every column's name and value as written.
    has_letter_answer: bool = False  # Whether the format defines the answer as a letter, as RACE's does.
