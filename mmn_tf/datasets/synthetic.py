"""The built-in sample: generated questions for the demo and the tests. It is not a benchmark.

A passage states one kind of fact about several animals, drawn afresh each time. Every option is true of one of them, so
only the passage can tell which is the answer.
"""

import random
import re
from collections.abc import Iterator
from typing import Any

from mmn_tf.config import CHOICE

SPLIT_SIZES = {"train": 2400, "dev": 200, "test": 200}

_ANIMALS = ("otter", "heron", "badger", "lynx", "beaver", "falcon", "marten", "stork", "weasel", "toad")
_FACTS = (
    (
        "The {animal} lives in {value}.",
        "Where does the {animal} live?",
        ("Oslo", "Porto", "Lima", "Cairo", "Quito", "Riga", "New Delhi", "Cape Town"),
    ),
    (
        "The {animal} eats {value} every day.",
        "What does the {animal} eat?",
        ("plums", "rice", "bread", "beans", "figs", "cheese", "sweet corn", "green peas"),
    ),
    (
        "The {animal} arrived in {value} by boat.",
        "When did the {animal} arrive?",
        ("March", "April", "June", "July", "August", "October", "early spring", "late autumn"),
    ),
)
_FILLER_SENTENCES = ("It rained all week.", "Nobody knows why.", "The river is wide.", "That is the whole story.")


def list_vocabulary() -> list[str]:
    texts = [
        *_ANIMALS,
        *_FILLER_SENTENCES,
        *(text for fact, question, values in _FACTS for text in (fact, question, *values)),
    ]
    return sorted(set(re.findall(r"\w+|[.?]", " ".join(texts).lower())))


def generate_records(split: str, task: str) -> Iterator[dict[str, Any]]:
    """The same records every time, in the JSON Lines format."""
    rng = random.Random(f"{task} {split}")
    for number in range(SPLIT_SIZES[split]):
        fact, question, values = rng.choice(_FACTS)
        animals, options = rng.sample(_ANIMALS, 4), rng.sample(values, 4)
        sentences = [fact.format(animal=animal, value=value) for animal, value in zip(animals, options, strict=True)]
        sentences += rng.sample(_FILLER_SENTENCES, rng.randrange(2))
        rng.shuffle(sentences)
        label = rng.randrange(4)
        yield {
            "id": f"{split}-{number}",
            "passage": " ".join(sentences),
            "question": question.format(animal=animals[label]),
            **({"options": options, "answer": "ABCD"[label]} if task == CHOICE else {"answer": options[label]}),
        }
