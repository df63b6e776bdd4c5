"""Selects a model's explainer, which is the only code outside `models` that knows its layers."""

from collections.abc import Callable
from typing import Any, Protocol

from mmn_tf.config import CHOICE, SPAN
from mmn_tf.explanation.choice import ChoiceExplainer
from mmn_tf.explanation.mmn import MmnExplainer
from mmn_tf.explanation.mpcm import MpcmExplainer
from mmn_tf.explanation.span import SpanExplainer
from mmn_tf.inference.ensemble import Member
from mmn_tf.text.tokenized_example import TokenizedExample


class Explainer(Protocol):
    template: str  # A file in `templates/` that extends page.html.

    def describe_answer(self, tokenized: TokenizedExample, answer: Any) -> dict[str, Any]:
        """Returns the template's values for one example: `answer_text`, `key_text`, `views` and any others."""

    def plot_attention(self, tokenized: TokenizedExample) -> dict[str, bytes]:
        """Returns PNG images of a labelled example, by TensorBoard tag."""


MODEL_EXPLAINERS: dict[str, Callable[[Member], Explainer]] = {"mmn": MmnExplainer, "mpcm": MpcmExplainer}
_TASK_EXPLAINERS: dict[str, Callable[[Member], Explainer]] = {CHOICE: ChoiceExplainer, SPAN: SpanExplainer}


def create_explainer(member: Member) -> Explainer:
    """A model without matching layers or an explainer of its own gets its task's, which shows only probabilities."""
    explainer = MODEL_EXPLAINERS.get(member.config.name) if member.config.matching else None
    return (explainer or _TASK_EXPLAINERS[member.config.task])(member)
