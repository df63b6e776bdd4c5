"""Explains MMN by the attention and the single-module prediction of each matching module."""

from typing import Any

import numpy as np

from mmn_tf.explanation import figures
from mmn_tf.explanation.attention import AttentionExtractor, AttentionOutputs
from mmn_tf.explanation.choice import ChoiceExplainer
from mmn_tf.explanation.highlighting import find_peak_phrase, highlight_tokens
from mmn_tf.inference.ensemble import Member
from mmn_tf.models.mmn_modules import MODULES, compute_module_logits
from mmn_tf.records.option_letters import get_option_letter
from mmn_tf.storage.files import Arrays
from mmn_tf.tasks.choice.answer import ChoiceAnswer
from mmn_tf.tasks.task import Tensors
from mmn_tf.text.tokenized_example import TokenizedExample
from mmn_tf.text.tokenizer import count_tokens

# A title and a description of each MMN module, for readers who do not know the paper.
_MODULE_DESCRIPTIONS = {
    "eam1": (
        "Question first",
        "Finds the words of the passage that the question is about, then checks each option against them.",
    ),
    "eam2": (
        "Option first",
        "Relates each option to the question, finds the words of the passage that match, and checks the option there.",
    ),
    "qpam": (
        "Whole passage",
        "Reads the passage from start to end, looking for where the question and the option both fit.",
    ),
}
# The SoftSel layers to plot, with the texts along their rows and columns.
_ATTENTION_MAPS = {
    "eam1_question_passage": ("question", "passage"),
    "eam1_option_question": ("option", "question"),
    "eam2_option_passage": ("option", "passage"),
}


class MmnExplainer(ChoiceExplainer):
    def __init__(self, member: Member) -> None:
        def compute_logits(inputs: Tensors, outputs: Tensors) -> Tensors:
            matches = {name: outputs[name] for name in MODULES if name in outputs}
            return compute_module_logits(member.model, matches, inputs["offered"])

        layer_names = [layer.name for layer in member.model.layers if layer.name in (*MODULES, *_ATTENTION_MAPS)]
        self.extract_attention = AttentionExtractor(member, layer_names, compute_logits)

    def describe_answer(self, tokenized: TokenizedExample, answer: ChoiceAnswer) -> dict[str, Any]:
        outputs = self.extract_attention(tokenized)
        evidence = [
            compute_evidence(outputs, index, max(count_tokens(option), 1))
            for index, option in enumerate(tokenized.options)
        ]
        views = {
            f"Evidence for {get_option_letter(index)}": np.mean([*weights.values()], 0)
            for index, weights in enumerate(evidence)
        }
        modules, padding = [], (0, len(tokenized.example.options) - len(tokenized.options))
        for name, weights in evidence[answer.index].items():
            title, description = _MODULE_DESCRIPTIONS[name]
            views[f"{title}, for {answer.prediction}"] = weights
            modules.append(
                {
                    "paper_name": MODULES[name],
                    "title": title,
                    "description": description,
                    "probabilities": np.pad(outputs.module_probabilities[name], padding),
                    "peak_phrase": find_peak_phrase(tokenized, weights),
                }
            )
        return super().describe_answer(tokenized, answer) | {
            "modules": modules,
            "views": [{"label": label, "segments": highlight_tokens(tokenized, views[label])} for label in views],
            "initial_view": answer.index,
        }

    def plot_attention(self, tokenized: TokenizedExample) -> dict[str, bytes]:
        label, title = tokenized.example.label or 0, tokenized.example.question
        maps = _select_option(self.extract_attention(tokenized), label)
        texts = {"passage": tokenized.passage, "question": tokenized.question, "option": tokenized.options[label]}
        return {
            f"softsel_{name}": figures.plot_attention_map(
                maps[name], texts[rows].split(" "), texts[columns].split(" "), title
            )
            for name, (rows, columns) in _ATTENTION_MAPS.items()
            if name in maps
        }


def compute_evidence(outputs: AttentionOutputs, option_index: int, token_count: int) -> Arrays:
    """Returns each module's attention over the passage for one option of `token_count` tokens; each sums to 1."""
    maps, weights = _select_option(outputs, option_index), {}
    if "eam1" in maps:
        weights["eam1"] = maps["eam1_option_question"][:token_count].mean(0) @ maps["eam1_question_passage"]
    if "eam2" in maps:
        weights["eam2"] = maps["eam2_option_passage"][:token_count].mean(0)
    if "qpam" in maps:
        weights["qpam"] = maps["qpam"]
    return weights


def _select_option(outputs: AttentionOutputs, option_index: int) -> Arrays:
    """An attention map that is the same for all options has size 1 on the options axis."""
    return {name: maps[min(option_index, len(maps) - 1)] for name, maps in outputs.attention.items()}
