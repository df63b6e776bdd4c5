"""Rewrites questions as they are typed into a search field."""

import dataclasses
import random

from mmn_tf.text.tokenized_example import TokenizedExample


def make_question_casual(tokenized: TokenizedExample, rng: random.Random) -> TokenizedExample:
    """Lower-cases the question, removes its final question mark, or both, with equal probability."""
    lowercases, removes_mark = rng.choice([(True, False), (False, True), (True, True)])
    text, tokens = tokenized.example.question, tokenized.question
    if lowercases:
        text, tokens = text.lower(), tokens.lower()
    if removes_mark and tokens.endswith(" ?"):
        text, tokens = text.rstrip().removesuffix("?").rstrip(), tokens.removesuffix(" ?")
    return tokenized._replace(example=dataclasses.replace(tokenized.example, question=text), question=tokens)
