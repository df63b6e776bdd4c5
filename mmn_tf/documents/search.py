"""Answers a question from an index: retrieves passages, reads them in one batch, and ranks the answers."""

from collections.abc import Iterable, Iterator
from typing import Any, Protocol

from mmn_tf.config import check_type
from mmn_tf.datasets.validation import check_top_k, parse_example
from mmn_tf.documents.answer import DocumentAnswer
from mmn_tf.documents.discovery import Paths
from mmn_tf.documents.index import DocumentIndex, IndexCache
from mmn_tf.documents.ranking import rank_spans
from mmn_tf.errors import UserError
from mmn_tf.example import Example
from mmn_tf.tasks.span.task import SpanTask
from mmn_tf.tasks.task import Task

SHORTLIST_SIZE = 10  # The passages that the model reads, unless `top_k` is larger.
# The spans taken from each passage, unless `top_k` is larger. Above 1, so that a larger `top_k` extends the ranking.
SPANS_PER_PASSAGE = 10


class PassageReader(Protocol):
    """The part of `Reader` that a search uses."""

    task: Task

    def stream(self, examples: Iterable[Example], *, top_k: int) -> Iterator[tuple[Example, Any]]: ...


def ask_documents(
    reader: PassageReader, index_cache: IndexCache, question: str, paths: Paths, top_k: int, encoding: str
) -> list[DocumentAnswer]:
    """Implements `Reader.ask`. The other arguments are validated before any file is read."""
    check_span_task(reader.task)
    check_type("top_k", top_k, int)
    check_top_k(top_k)
    question = validate_question(question)
    return find_answers(reader, index_cache.load_index(paths, encoding), question, top_k)


def check_span_task(task: Task) -> None:
    if not isinstance(task, SpanTask):
        raise UserError("searching documents needs a span model, such as mpcm-squad; received a multiple-choice model")


def validate_question(question: str) -> str:
    return parse_example({"passage": "placeholder", "question": question}, 1, None).question


def find_answers(
    reader: PassageReader, index: DocumentIndex, question: str, top_k: int = 1, shortlist_size: int = SHORTLIST_SIZE
) -> list[DocumentAnswer]:
    """Returns up to `top_k` distinct answers to a validated question, best first."""
    shortlist = index.retrieve_passages(question, max(shortlist_size, top_k))
    if not reader.task.can_abstain:  # It would answer from a passage that is unrelated to the question.
        shortlist = [(passage, score) for passage, score in shortlist if score > 0]
    if not shortlist:
        return []
    passages, scores = zip(*shortlist, strict=True)
    examples = [Example(passage.document.path, passage.mask_markup(), question) for passage in passages]
    predictions = [prediction for _, prediction in reader.stream(examples, top_k=max(SPANS_PER_PASSAGE, top_k))]
    force_answer = isinstance(reader.task, SpanTask) and reader.task.force_answer
    return [
        DocumentAnswer.from_span(passages[passage_index], span, probability)
        for passage_index, span, probability in rank_spans(scores, predictions, force_answer)[:top_k]
    ]
