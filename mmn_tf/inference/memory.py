"""Bounds the memory of the batches that are predicted concurrently."""

import contextlib
import threading
from collections.abc import Iterator

BUDGET_BYTES = 1.5e9  # For the activations of all concurrent batches.


class MemoryBudget:
    """A weighted semaphore. A reservation larger than the capacity waits for exclusive access."""

    def __init__(self, capacity: float = BUDGET_BYTES) -> None:
        self._capacity = self._available = int(capacity)
        self._condition, self._queue_lock = threading.Condition(), threading.Lock()

    @contextlib.contextmanager
    def reserve(self, byte_count: float) -> Iterator[None]:
        size = min(int(byte_count), self._capacity)
        with self._queue_lock, self._condition:  # The queue lock keeps small reservations from starving a large one.
            self._condition.wait_for(lambda: self._available >= size)
            self._available -= size
        try:
            yield
        finally:
            with self._condition:
                self._available += size
                self._condition.notify()
