"""Limits on combined input sizes, the memory budget, and reports of exhausted resources."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import tensorflow as tf

from mmn_tf.example import Example
from mmn_tf.inference.memory import MemoryBudget
from mmn_tf.inference.op_errors import summarize_op_error
from mmn_tf.preprocessing.token_cache import tokenize_all
from mmn_tf.text.tokenized_example import TokenizedExample

PASSAGE, SHORT_TEXT = "word " * 20_000, "word " * 256


def test_input_at_all_limits_is_rejected_by_name(choice_reader):
    with pytest.raises(ValueError, match="with 26 options, the passage exceeds the maximum length of 7,692 tokens"):
        choice_reader.answer(PASSAGE, SHORT_TEXT, [SHORT_TEXT] * 26)
    with pytest.raises(ValueError, match="20,000 passage tokens times 26 options exceeds the limit of 200,000"):
        TokenizedExample.from_example(Example(1, PASSAGE, SHORT_TEXT, (SHORT_TEXT,) * 26))
    assert (
        len(TokenizedExample.from_example(Example(1, PASSAGE, SHORT_TEXT, (SHORT_TEXT,) * 10 + ("",) * 16)).options)
        == 10
    )


@pytest.mark.parametrize(
    ("accepted", "rejected", "message"),
    [
        ({"options": ("a",) * 4}, {"options": ("a",) * 5}, "times 5 options exceeds the training limit"),
        ({"question": "a " * 64}, {"question": "a " * 65}, "times 65 question tokens exceeds the training limit"),
    ],
)
def test_training_limits(accepted, rejected, message):
    fields = {"id": "long", "passage": PASSAGE, "question": "Why?"}
    tokenize_all([Example(**fields | accepted)])
    with pytest.raises(ValueError, match=f"record 'long': 20,000 passage tokens {message}"):
        tokenize_all([Example(**fields | rejected)])


def test_training_keeps_a_trailing_empty_option_only_if_it_is_the_label():
    examples = [Example(label, "a", "b", ("c", "d", "", ""), label) for label in (0, 2)]
    assert [tokenized.options for tokenized in tokenize_all(examples)] == [("c", "d"), ("c", "d", "")]
    assert TokenizedExample.from_example(examples[1]).options == ("c", "d")


def test_concurrent_reservations_stay_within_the_budget():
    rng, budget, lock, active_sizes, snapshots = random.Random(0), MemoryBudget(10), threading.Lock(), [], []

    def hold_reservation(size):
        with budget.reserve(size):
            with lock:
                active_sizes.append(size)
                snapshots.append(list(active_sizes))
            time.sleep(0.001)  # Lets other threads run.
            with lock:
                active_sizes.remove(size)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(hold_reservation, rng.choices([1, 4, 6, 25], k=100)))
    assert all(sum(sizes) <= 10 or len(sizes) == 1 for sizes in snapshots)
    assert max(map(len, snapshots)) > 1


@pytest.mark.parametrize(
    ("cause", "expected"),
    [("OOM when allocating tensor with shape[26,20000,200]", "out of memory"), ("No space left on device", "No space")],
)
def test_error_summary_is_the_root_cause(cause, expected):
    message = (
        f"Graph execution error:\n\n2 root error(s) found.\n  (0) RESOURCE_EXHAUSTED:  {cause}\n\t [[{{{{node a}}}}]]\n"
        "0 successful operations.\n0 derived errors ignored. [Op:__inference_step_1]"
    )
    assert expected in summarize_op_error(tf.errors.ResourceExhaustedError(None, None, message))
