"""An answer that was found in a file."""

from dataclasses import dataclass, field
from typing import Any

from mmn_tf.documents.index import Passage
from mmn_tf.documents.segmentation import find_sentence
from mmn_tf.tasks.span.answer import SpanAnswer


@dataclass(frozen=True)
class DocumentAnswer:
    """An answer and its location.

    Attributes:
        answer: The text of the answer.
        path: The file, under the path that was searched.
        line: The line of `start`, from 1.
        start: With `end`, the answer's range in code points: of the decoded file, or of a PDF page's extracted text.
        sentence: The sentence that contains `answer`.
        probability: The score that ranks the answers, from 0 to 1. It is comparable across documents.
        page: The page of a PDF, from 1. None for other files.
        start_in_sentence: The offset of `answer` in `sentence`.
    """

    answer: str
    path: str
    line: int
    start: int
    end: int
    sentence: str
    probability: float
    page: int | None = None
    start_in_sentence: int = field(default=0, repr=False)

    @classmethod
    def from_span(cls, passage: Passage, span: SpanAnswer, probability: float) -> DocumentAnswer:
        """`span` has offsets in `passage`."""
        document = passage.document
        text = document.text[passage.start : passage.end]
        sentence_start, sentence_end = find_sentence(text, span.start, span.end)
        return cls(
            text[span.start : span.end],
            document.path,
            *document.locate_span(passage.start + span.start, passage.start + span.end),
            sentence=text[sentence_start:sentence_end],
            probability=probability,
            page=document.page,
            start_in_sentence=span.start - sentence_start,
        )

    def as_record(self) -> dict[str, Any]:
        """Returns a line of `mmn ask --json`."""
        return {name: value for name, value in vars(self).items() if value is not None and name != "start_in_sentence"}
