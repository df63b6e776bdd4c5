"""An example with its tokens."""

import itertools
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from mmn_tf import limits
from mmn_tf.errors import UserError
from mmn_tf.example import Example
from mmn_tf.text import tokenizer


class TokenizedExample(NamedTuple):
    """Each text is its tokens joined by spaces."""

    example: Example
    passage: str
    question: str
    options: tuple[str, ...]

    @classmethod
    def from_example(cls, example: Example, tokenize: Callable[[str], str] = tokenizer.tokenize) -> TokenizedExample:
        """Tokenises `example`. Trailing empty options are padding and are dropped, unless all options are empty.

        Raises:
            UserError: If the passage's token count times the option count exceeds the limit.
        """
        options = tuple(map(tokenize, example.options))
        option_count = max((index for index, option in enumerate(options, 1) if option), default=len(options))
        tokenized = cls(example, tokenize(example.passage), tokenize(example.question), options[:option_count])
        tokenized.check_size(option_count, "options", limits.MAX_PASSAGE_TOKENS_TIMES_OPTIONS)
        return tokenized

    def compute_offsets(self) -> np.ndarray:
        """Returns the start and end offsets of the passage's tokens in the original text."""
        return tokenizer.compute_token_offsets(self.example.passage, self.passage)

    def truncate_passage(self, token_count: int) -> TokenizedExample:
        return self._replace(passage=" ".join(self.passage.split(" ", token_count)[:token_count]))

    def check_size(self, count: int, unit: str, limit: int, limit_name: str = "limit") -> None:
        """Raises UserError if the passage's token count times `count` exceeds `limit`."""
        if len(self.passage) * count <= limit:  # A token has at least one character.
            return
        passage_length = tokenizer.count_tokens(self.passage)
        if passage_length * count > limit:
            raise UserError(
                f"record {self.example.id!r}: {passage_length:,} passage tokens times {count} {unit} exceeds the "
                f"{limit_name} of {limit:,}; shorten the passage to {limit // count:,} tokens"
            )


def collect_distinct_tokens(examples: Iterable[TokenizedExample]) -> set[str]:
    texts = {text for example in examples for text in (example.passage, example.question, *example.options)}
    return set(itertools.chain.from_iterable(map(str.split, texts)))
