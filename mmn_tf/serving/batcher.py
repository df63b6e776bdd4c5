"""Merges the examples of concurrent requests into batches."""

import asyncio
import bisect
import collections
import functools
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from mmn_tf.example import Example
from mmn_tf.tasks.task import Answer

_OVERHEAD_ROWS = 1  # A batch's fixed cost, in rows. Measured to balance the workers, for both MMN and MPCM.
_DELAY_FRACTION, _MAX_DELAY_SECONDS = 0.3, 0.1  # The bounds of the delay after a batch; the first is of its duration.

type BatchPredictor = Callable[[Sequence[Example]], list[Answer]]
type _Item = tuple[Example, asyncio.Future[Answer]]


class Batcher:
    """Predicts in `worker_count` threads. Use it from one event loop.

    An idle server starts at once. After a batch, its worker briefly waits for the other workers and for the next
    requests of the clients just answered. More examples are then sorted by length together, which reduces padding.
    """

    def __init__(self, predict_batch: BatchPredictor, batch_size: int, worker_count: int) -> None:
        self._predict_batch, self._batch_size, self._worker_count = predict_batch, batch_size, worker_count
        self._executor = ThreadPoolExecutor(worker_count)
        self._queue: collections.deque[_Item] = collections.deque()
        self._running_sizes: dict[asyncio.Task[None], int] = {}
        self._delay_timer: asyncio.TimerHandle | None = None
        self._expected_count = 0  # The queue length that ends the delay early.

    async def predict(self, examples: Sequence[Example]) -> list[Answer]:
        """Returns the answers in order. Cancelling the call discards the examples that have not started."""
        items = [(example, asyncio.get_running_loop().create_future()) for example in examples]
        self._queue.extend(items)
        self._start_batches()
        try:
            return await asyncio.gather(*(future for _, future in items))
        except BaseException:
            for _, future in items:
                future.cancel()
            self._queue = collections.deque(item for item in self._queue if not item[1].done())
            raise

    def close(self) -> None:
        self._executor.shutdown()

    def _start_batches(self, is_delay_over: bool = False) -> None:
        free_count = self._worker_count - len(self._running_sizes)
        capacity = free_count * self._batch_size
        if self._delay_timer:
            if not is_delay_over and len(self._queue) < min(self._expected_count, capacity):
                return
            self._delay_timer.cancel()
            self._delay_timer, self._expected_count = None, 0
        items = [self._queue.popleft() for _ in range(min(len(self._queue), capacity))]
        for indices in split_by_length([len(example.passage) for example, _ in items], free_count, self._batch_size):
            task = asyncio.create_task(self._run_batch([items[index] for index in indices]))
            self._running_sizes[task] = len(indices)
            task.add_done_callback(functools.partial(self._release_worker, time.monotonic()))

    def _release_worker(self, start_time: float, task: asyncio.Task[None]) -> None:
        self._expected_count = max(self._expected_count, len(self._queue) + sum(self._running_sizes.values()))
        del self._running_sizes[task]
        if not self._delay_timer:
            delay = min(_DELAY_FRACTION * (time.monotonic() - start_time), _MAX_DELAY_SECONDS)
            self._delay_timer = asyncio.get_running_loop().call_later(delay, self._start_batches, True)
        self._start_batches()

    async def _run_batch(self, batch: list[_Item]) -> None:
        examples, futures = zip(*batch, strict=True)
        try:
            answers = await asyncio.wrap_future(self._executor.submit(self._predict_batch, examples))
        except Exception as error:
            if len(batch) > 1:  # An example that fails must not fail the other requests in its batch.
                for item in batch:
                    await self._run_batch([item])
            elif not futures[0].done():
                futures[0].set_exception(error)
            return
        for future, answer in zip(futures, answers, strict=True):
            if not future.done():
                future.set_result(answer)


def split_by_length(lengths: Sequence[int], max_batch_count: int, batch_size: int) -> list[list[int]]:
    """Groups the indices of similar `lengths`, minimising the cost of the slowest batch. They must fit the batches."""
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])

    def pack_batches(max_cost: int) -> list[list[int]]:
        batches, start = [], 0
        while start < len(order):
            size = min(max(max_cost // max(lengths[order[start]], 1) - _OVERHEAD_ROWS, 1), batch_size)
            batches.append(order[start : start + size])
            start += size
        return batches

    costs = range(max([1, *lengths]) * (batch_size + _OVERHEAD_ROWS))
    return pack_batches(bisect.bisect_left(costs, True, key=lambda cost: len(pack_batches(cost)) <= max_batch_count))
