"""Reduces TensorFlow's multi-line runtime errors to their cause."""

import re

import tensorflow as tf

_ALLOCATION_FAILURE = re.compile(r"\bOOM\b|(?i:out of memory|failed to allocate|bad_alloc)")
_BOILERPLATE = re.compile(r"\[\[|Hint: |root error\(s\) found|\d+ successful operations|\d+ derived errors ignored")


def summarize_op_error(error: tf.errors.OpError | MemoryError) -> str:
    """Returns one line. TensorFlow uses the same status code for a failed allocation and for a full disk."""
    if isinstance(error, MemoryError) or _ALLOCATION_FAILURE.search(error.message):
        return "out of memory: free some memory, or use a smaller --batch_size or shorter passages"
    lines = (line.strip() for line in reversed(error.message.splitlines()))
    return next((line for line in lines if line and not _BOILERPLATE.search(line)), type(error).__name__)
