"""Explains any multiple-choice model by its probabilities."""

from typing import Any

from mmn_tf.explanation.highlighting import TextSegment
from mmn_tf.inference.ensemble import Member
from mmn_tf.records.option_letters import get_option_letter
from mmn_tf.tasks.choice.answer import ChoiceAnswer
from mmn_tf.text.tokenized_example import TokenizedExample


class ChoiceExplainer:
    template = "choice.html"

    def __init__(self, member: Member) -> None:
        """The answer already has all the probabilities, so the model is not run again."""

    def describe_answer(self, tokenized: TokenizedExample, answer: ChoiceAnswer) -> dict[str, Any]:
        example = tokenized.example
        option_names = [f"{get_option_letter(index)}. {text}" for index, text in enumerate(example.options)]
        return {
            "answer_text": option_names[answer.index],
            "key_text": "" if example.label is None else option_names[example.label],
            "modules": [],
            "views": [{"label": "Passage", "segments": [TextSegment(example.passage)]}],
            "initial_view": 0,
        }

    def plot_attention(self, tokenized: TokenizedExample) -> dict[str, bytes]:
        return {}
