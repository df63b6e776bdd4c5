"""The answer to a span question."""

import json
from dataclasses import dataclass
from typing import Any

from mmn_tf.example import Example


@dataclass(frozen=True)
class SpanAnswer:
    """`passage[start:end] == answer`, in code points. With `top_k` above 1, `spans` ranks distinct answers.

    `no_answer_probability` is None unless the model can abstain. If it does, `answer` is "", `start` and `end` are 0,
    and `probability` equals `no_answer_probability`.
    """

    answer: str
    start: int
    end: int
    probability: float
    spans: tuple[SpanAnswer, ...] = ()
    no_answer_probability: float | None = None

    @property
    def prediction(self) -> str:
        """The value that is scored: the text."""
        return self.answer

    def as_record(self) -> dict[str, Any]:
        record = {"answer": self.answer, "start": self.start, "end": self.end, "probability": self.probability}
        if self.no_answer_probability is not None:
            record["no_answer_probability"] = self.no_answer_probability
        return record | {"spans": [span.as_record() for span in self.spans]} if self.spans else record

    def as_cells(self) -> dict[str, Any]:
        """Returns the values of the task's own result-table columns."""
        other_spans = json.dumps([span.as_record() for span in self.spans[1:]], ensure_ascii=False)
        return {
            "predicted_start": self.start,
            "predicted_end": self.end,
            "no_answer_probability": self.no_answer_probability and round(self.no_answer_probability, 6),
            "other_spans": other_spans,
        }

    def format_lines(self, example: Example) -> list[tuple[str, str, str]]:
        """Returns the prefix, the user's text and the suffix of each line of terminal output."""
        return [
            ("", span.answer, f"  (probability {span.probability:.1%}, characters {span.start}-{span.end})")
            if span.end
            else ("No answer", "", f"  (probability {span.probability:.1%})")
            for span in self.spans or [self]
        ]
