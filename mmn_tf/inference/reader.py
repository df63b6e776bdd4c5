"""A loaded model that answers questions in Python."""

import collections
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
import tensorflow as tf

from mmn_tf import hardware
from mmn_tf.config import BATCH_SIZE
from mmn_tf.datasets.readers.memory_reader import InMemoryData
from mmn_tf.datasets.validation import check_top_k, parse_example
from mmn_tf.documents.answer import DocumentAnswer
from mmn_tf.documents.discovery import Paths
from mmn_tf.documents.index import IndexCache
from mmn_tf.documents.search import ask_documents
from mmn_tf.errors import UserError
from mmn_tf.example import Example
from mmn_tf.inference import memory
from mmn_tf.inference.ensemble import Ensemble
from mmn_tf.inference.op_errors import summarize_op_error
from mmn_tf.ops.shape_policy import PREDICTION_LENGTH_BITS
from mmn_tf.preprocessing import batching
from mmn_tf.storage.files import Arrays
from mmn_tf.tasks.task import Answer, Tensors
from mmn_tf.text.tokenized_example import TokenizedExample
from mmn_tf.text.tokenizer import tokenize

# The size of a window that is read ahead and bucketed into batches. At most two windows are in memory.
_MAX_WINDOW_EXAMPLES, _MAX_WINDOW_CHARACTERS = 4096, 2**24
_FIRST_WINDOW_EXAMPLES = 256  # Prediction of these overlaps with the tokenisation of the second window.
_WARM_UP_EXAMPLE = TokenizedExample(Example("warm-up", "a", "a"), "a", "a", ("a", "b"))

type Converter[T] = Callable[[TokenizedExample, Arrays], T]  # Takes an example and its row of `Ensemble.predict`.
type _PendingResult[T] = tuple[Example, Future[list[T]], int]  # The example, its batch's results, and its row index.


class Reader:
    """Answers questions. `mmn_tf.load` returns one; it is thread-safe.

    Args:
        ensemble: The model.
        eager: Builds no graph. The first batch finishes about a second sooner, and every later one is slower.
    """

    def __init__(self, ensemble: Ensemble, eager: bool = False) -> None:
        self.ensemble, self.task, self._task_name = ensemble, ensemble.task, ensemble.members[0].config.task
        self._memory_budget = memory.MemoryBudget()
        self._index_cache = IndexCache()
        self._needs_warm_up = not eager
        self._predict: Callable[[Tensors], Tensors] = lambda batch: ensemble.predict(batching.split_tokens(batch))
        if not eager:
            specs = batching.get_input_specs(self.task)
            self._predict = tf.function(self._predict, autograph=False).get_concrete_function(specs)

    def answer(self, passage: str, question: str, options: Sequence[str] | None = None, *, top_k: int = 1) -> Answer:
        """Answers one question: a `ChoiceAnswer` if the model takes options, else a `SpanAnswer`.

        Raises:
            UserError: If a text is empty or exceeds a limit, or options are missing or not expected.
        """
        example = parse_example({"passage": passage, "question": question, "options": options}, 1, self._task_name)
        return self._predict_batch([TokenizedExample.from_example(example)], self._create_answer_builder(top_k))[0]

    def answer_batch(self, records: Iterable[Any], *, top_k: int = 1, batch_size: int = BATCH_SIZE) -> list[Answer]:
        """Answers many questions in order. Each record has `passage`, `question` and, if needed, `options`."""
        examples = []
        for index, record in enumerate(InMemoryData(records, "records").read_rows()):
            try:
                examples.append(parse_example(record.fields, index, self._task_name))
            except UserError as error:
                raise UserError(f"{record.location}: {error}") from None
        return [answer for _, answer in self.stream(examples, top_k=top_k, batch_size=batch_size)]

    def ask(self, question: str, paths: Paths, top_k: int = 1, *, encoding: str = "utf-8") -> list[DocumentAnswer]:
        """Searches text, Markdown, HTML and PDF files, or directories, for up to `top_k` distinct answers, best first.

        The index is reused while the files are unchanged. A file that cannot be read is skipped with a logged warning.

        Raises:
            UserError: If the model is not a span model, an argument is invalid, or the files exceed a limit.
        """
        return ask_documents(self, self._index_cache, question, paths, top_k, encoding)

    def stream(
        self, examples: Iterable[Example], *, top_k: int = 1, batch_size: int = BATCH_SIZE
    ) -> Iterator[tuple[Example, Answer]]:
        """Yields each example with its answer, in order."""
        return self.map_outputs(self._create_answer_builder(top_k), examples, batch_size)

    def map_outputs[T](
        self, convert: Converter[T], examples: Iterable[Example], batch_size: int = BATCH_SIZE
    ) -> Iterator[tuple[Example, T]]:
        """Yields each example with its converted outputs, in order. Several batches are predicted concurrently."""
        if batch_size < 1:
            raise UserError(f"batch_size must be at least 1; received {batch_size}")
        cached_tokenize = functools.lru_cache(maxsize=64)(tokenize)
        tokenized_examples = (TokenizedExample.from_example(example, cached_tokenize) for example in examples)
        pool = ThreadPoolExecutor(hardware.get_cpu_replica_count())
        pending: collections.deque[_PendingResult[T]] = collections.deque()
        if self._needs_warm_up:  # TensorFlow then optimises the graph while this thread tokenises the first window.
            self._needs_warm_up = False
            pool.submit(self._predict_batch, [_WARM_UP_EXAMPLE], lambda *_: None)
        try:
            window_size = min(_FIRST_WINDOW_EXAMPLES, _MAX_WINDOW_EXAMPLES)
            while (window := list(_read_window(tokenized_examples, window_size))) or pending:
                previous_count, window_size = len(pending), _MAX_WINDOW_EXAMPLES
                pending.extend(self._submit_window(pool, window, convert, batch_size) if window else ())
                for _ in range(previous_count):
                    example, results, row_index = pending.popleft()
                    yield example, results.result()[row_index]
        finally:
            pool.shutdown(cancel_futures=True)

    def _create_answer_builder(self, top_k: int) -> Converter[Answer]:
        check_top_k(top_k)
        return functools.partial(self.task.build_answer, top_k=top_k)

    def _submit_window[T](
        self, pool: ThreadPoolExecutor, window: list[TokenizedExample], convert: Converter[T], batch_size: int
    ) -> list[_PendingResult[T]]:
        pending: dict[int, _PendingResult[T]] = {}
        batches = batching.BucketBatchSampler(window, batch_size, PREDICTION_LENGTH_BITS).build_batches()
        for indices in sorted(batches, key=min):
            results = pool.submit(self._predict_batch, [window[index] for index in indices], convert, batch_size)
            pending |= {index: (window[index].example, results, row_index) for row_index, index in enumerate(indices)}
        return [pending[index] for index in range(len(window))]

    def _predict_batch[T](
        self, batch: list[TokenizedExample], convert: Converter[T], batch_size: int = BATCH_SIZE
    ) -> list[T]:
        """A `batch_size` above the default raises the memory budget in proportion."""
        byte_count = self._estimate_batch_bytes(batch) / max(batch_size / BATCH_SIZE, 1)
        if byte_count > memory.BUDGET_BYTES and len(batch) > 1:
            halves = batch[: len(batch) // 2], batch[len(batch) // 2 :]
            return [result for half in halves for result in self._predict_batch(half, convert, batch_size)]

        location = f"the batch of record {batch[0].example.id!r}"
        try:
            with self._memory_budget.reserve(byte_count):
                texts = {name: tf.constant(value) for name, value in self.task.collate_texts(batch).items()}
                outputs = {name: value.numpy() for name, value in self._predict(texts).items()}
        except (tf.errors.ResourceExhaustedError, MemoryError) as error:
            raise UserError(f"{location}: {summarize_op_error(error)}") from error
        if any(np.isnan(value).any() for value in outputs.values()):
            raise UserError(f"{location}: the model's outputs are NaN; its weights overflow float32")
        return [
            convert(tokenized, {name: value[index] for name, value in outputs.items()})
            for index, tokenized in enumerate(batch)
        ]

    def _estimate_batch_bytes(self, batch: list[TokenizedExample]) -> float:
        sizes = zip(*map(batching.measure_example, batch), strict=True)
        passage_length, _, short_text_length, option_count = map(max, sizes)
        return len(batch) * self.task.estimate_example_bytes(passage_length, short_text_length, option_count)


def _read_window(tokenized_examples: Iterator[TokenizedExample], max_count: int) -> Iterator[TokenizedExample]:
    character_count = 0
    for tokenized in itertools.islice(tokenized_examples, max_count):
        yield tokenized
        character_count += len(tokenized.passage)
        if character_count > _MAX_WINDOW_CHARACTERS:
            return
