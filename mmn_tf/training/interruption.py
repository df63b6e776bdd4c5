"""Defers SIGINT and SIGTERM until the run can be saved."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator


class Interrupted(KeyboardInterrupt):
    def __init__(self, signal_number: int) -> None:
        super().__init__()
        self.exit_status = 128 + signal_number


@contextlib.contextmanager
def defer_signals() -> Iterator[Callable[[], None]]:
    """Yields a function that raises `Interrupted` if a signal has been received."""
    received: list[int] = []

    def check_signals() -> None:
        if received:
            raise Interrupted(received[0])

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous_handlers = {number: signal.signal(number, lambda number, _: received.append(number)) for number in numbers}
    try:
        yield check_signals
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
