"""The answer to a multiple-choice question."""

from dataclasses import dataclass
from typing import Any

from mmn_tf.example import Example
from mmn_tf.records.option_letters import get_option_letter


@dataclass(frozen=True)
class ChoiceAnswer:
    """The most probable option's text and index, and every option's probability."""

    answer: str
    index: int
    probabilities: list[float]

    @property
    def probability(self) -> float:
        return self.probabilities[self.index]

    @property
    def prediction(self) -> str:
        """The value that is scored: the option's letter."""
        return get_option_letter(self.index)

    def as_record(self) -> dict[str, Any]:
        return dict(vars(self))

    def as_cells(self) -> dict[str, Any]:
        """Returns the values of the task's own result-table columns."""
        return {"predicted_letter": self.prediction}

    def format_lines(self, example: Example) -> list[tuple[str, str, str]]:
        """Returns the prefix, the user's text and the suffix of each line of terminal output."""
        return [
            (f"{'>' if index == self.index else ' '} {probability:6.1%}  {get_option_letter(index)}. ", option, "")
            for index, (option, probability) in enumerate(zip(example.options, self.probabilities, strict=True))
        ]
