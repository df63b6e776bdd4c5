"""Validates a record's texts and converts it to an Example."""

import functools
import math
import re
import sys
from typing import Any

from mmn_tf import limits
from mmn_tf.errors import UserError
from mmn_tf.example import Example
from mmn_tf.records.fields import Fields, MissingFieldError, is_blank, resolve_fields
from mmn_tf.records.option_letters import get_option_letter
from mmn_tf.records.options import collect_options
from mmn_tf.tasks import TASKS
from mmn_tf.text.tokenizer import count_tokens, split_word


def parse_example(record: Any, number: int, task: str | None) -> Example:
    """Validates a single mapping and ignores its answer. See `validate_fields`."""
    try:
        return validate_fields(resolve_fields(record), number, task)
    except RecursionError:
        raise UserError("is nested too deeply") from None


def validate_fields(fields: Fields, number: int, task: str | None) -> Example:
    """Returns an unlabelled Example.

    Args:
        fields: The result of `resolve_fields`.
        number: The record's position in its file, which is the default id.
        task: The model's task, or None to infer it from the presence of options.

    Raises:
        UserError: Without a location, which the caller adds.
    """
    for name in ("passage", "question"):
        if name not in fields:
            raise MissingFieldError(f"the {name} is missing", name)
    passage = _validate_text(fields["passage"], "the passage", limits.MAX_PASSAGE_TOKENS)
    question = _validate_text(fields["question"], "the question", limits.MAX_QUESTION_TOKENS)
    options = _validate_options(fields)
    example = Example(_parse_id(fields.get("id"), number), passage, question, options)
    if task:
        TASKS[task].check_example(example)
    if len(passage) * len(options) > limits.MAX_PASSAGE_TOKENS_TIMES_OPTIONS:  # A token has at least one character.
        option_count = max((index for index, option in enumerate(options, 1) if option.strip()), default=len(options))
        if option_count * limits.MAX_PASSAGE_TOKENS > limits.MAX_PASSAGE_TOKENS_TIMES_OPTIONS:
            max_tokens = limits.MAX_PASSAGE_TOKENS_TIMES_OPTIONS // option_count
            _validate_text(passage, f"with {option_count} options, the passage", max_tokens)
    return example


def _parse_id(value: Any, number: int) -> str | int:
    if is_blank(value):
        return str(number)
    if isinstance(value, float) and value.is_integer():  # pandas stores an integer column with gaps as floats.
        return int(value)
    return value if isinstance(value, str | int) else str(value)


def _validate_options(fields: Fields) -> tuple[str, ...]:
    options = collect_options(fields).values
    if options and not 2 <= len(options) <= limits.MAX_OPTION_COUNT:
        raise UserError(f"must have from 2 to {limits.MAX_OPTION_COUNT} options; received {len(options)}")
    return tuple(
        _validate_text(option, f"option {get_option_letter(index)}", limits.MAX_OPTION_TOKENS, allow_empty=True)
        for index, option in enumerate(options)
    )


def _validate_text(value: Any, description: str, max_tokens: int, allow_empty: bool = False) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        raise UserError(f"{description} is missing")
    if isinstance(value, int | float):
        if abs(value) > sys.float_info.max:
            raise UserError(f"{description} is a number outside the range of float64; write it as a string")
        value = str(value)
    if not isinstance(value, str):
        raise UserError(f"{description} must be text; received {type(value).__name__}")
    if len(value) > limits.MAX_TEXT_CHARACTERS:
        raise UserError(f"{description} exceeds the maximum length of {limits.MAX_TEXT_CHARACTERS:,} characters")
    if not allow_empty and not value.strip():
        raise UserError(f"{description} is empty")
    if not value.isascii() and re.search("[\ud800-\udfff]", value):
        raise UserError(f"{description} is not valid Unicode")
    if len(value) > min(max_tokens, limits.MAX_WORD_CHARACTERS):
        _check_size(value, description, max_tokens)
    return value


@functools.lru_cache(maxsize=1)  # Consecutive records often share a passage.
def _check_size(text: str, description: str, max_tokens: int) -> None:
    words = text.split()
    if max(map(len, words), default=0) > limits.MAX_WORD_CHARACTERS:
        raise UserError(
            f"{description} has a word that exceeds the maximum length of {limits.MAX_WORD_CHARACTERS:,} characters"
        )
    token_count = len(words)
    for word in words if len(text) > max_tokens else ():  # Fewer characters cannot make that many tokens.
        if token_count > max_tokens:
            break
        token_count += count_tokens(split_word(word)) - 1
    if token_count > max_tokens:
        raise UserError(f"{description} exceeds the maximum length of {max_tokens:,} tokens")


def check_top_k(top_k: int) -> None:
    if not 1 <= top_k <= limits.MAX_TOP_K:
        raise UserError(f"top_k must be from 1 to {limits.MAX_TOP_K}; received {top_k}")
