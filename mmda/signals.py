"""Requests to stop: Ctrl-C, and the SIGTERM of a scheduler."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn


def leave(number: int) -> NoReturn:
    """End the program as signal ``number`` asks, but through its ``finally`` blocks."""
    raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)


@contextmanager
def on_stop(handler: Callable[[int], None] = leave) -> Iterator[None]:
    """Within the block, SIGINT and SIGTERM call ``handler``. Only the main thread gets signals."""
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda got, _: handler(got)) for number in numbers}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous)
