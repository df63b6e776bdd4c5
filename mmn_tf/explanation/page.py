"""Renders one self-contained HTML page of a model's answers and attention."""

from collections.abc import Sequence
from typing import Any

import jinja2

from mmn_tf.example import Example
from mmn_tf.explanation.explainers import Explainer, create_explainer
from mmn_tf.inference.reader import Reader
from mmn_tf.records.option_letters import get_option_letter
from mmn_tf.tasks.task import Answer, Task
from mmn_tf.text.tokenized_example import TokenizedExample

_VERDICTS = ("disagrees", "partly agrees", "agrees", "no key")  # In the order of the page.


def render_explanation(reader: Reader, examples: Sequence[Example], model_name: str, total_count: int) -> str:
    """Returns the page for `examples`, the first of `total_count`. The template escapes all text."""
    explainer = create_explainer(reader.ensemble.members[0])
    cards = [_build_card(reader.task, explainer, *result) for result in reader.stream(examples, top_k=3)]
    # The most confident disagreements come first, since they are the most likely to be errors in the key.
    cards.sort(key=lambda card: (_VERDICTS.index(card["verdict"]), -card["probability"] * card["needs_review"]))
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mmn_tf.explanation"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["option_letter"] = get_option_letter
    return environment.get_template(explainer.template).render(
        cards=cards,
        verdict_counts={verdict: sum(card["verdict"] == verdict for card in cards) for verdict in _VERDICTS},
        model_name=model_name,
        total_count=total_count,
    )


def _build_card(task: Task, explainer: Explainer, example: Example, answer: Answer) -> dict[str, Any]:
    verdict = _compare_with_key(task, example, answer)
    card: dict[str, Any] = {"example": example, "answer": answer, "probability": answer.probability}
    card |= {"verdict": verdict, "needs_review": verdict in _VERDICTS[:2]}
    return card | explainer.describe_answer(TokenizedExample.from_example(example), answer)


def _compare_with_key(task: Task, example: Example, answer: Answer) -> str:
    if not task.get_correct_answers(example):
        return "no key"
    scores = task.compute_example_metrics(example, answer.prediction)
    if scores[task.exact_metric]:
        return "agrees"
    return "partly agrees" if scores[task.primary_metric] else "disagrees"
