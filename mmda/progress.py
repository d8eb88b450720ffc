"""What long work shows in the terminal: one progress bar at a time, and short plain lines."""

import math
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

T = TypeVar('T')

_QUIET_SECONDS = 20  # without a terminal, the least time between two progress lines
_console = Console(stderr=True, markup=False, highlight=False, emoji=False)


def is_first_rank() -> bool:
    """Whether this process is the one of a distributed run that prints."""
    return os.environ.get('RANK', '0') == '0'


def plain(text: str) -> str:
    """``text`` with control characters spelled out, so that a file or class name cannot steer a terminal."""
    return ''.join(c if c.isprintable() or c == '\n' else repr(c)[1:-1] for c in text)


def say(text: str) -> None:
    """Print a line to standard error, above the bar. In a distributed run only the first rank prints."""
    if is_first_rank():
        _console.print(plain(text), soft_wrap=True)


@contextmanager
def bar(label: str, total: int, done: int = 0) -> Iterator[Callable[..., None]]:
    """Show progress and time left. Yields ``advance(note='')``, to be called after each unit of work.

    Where standard error is not a terminal, at most ten lines are printed instead.
    """
    progress = Progress(
        TextColumn('{task.description}'),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        TextColumn('left  {task.fields[note]}'),
        console=_console,
        transient=True,
        refresh_per_second=2,
        speed_estimate_period=math.inf,  # a unit may take minutes; the last 1000 count
        get_time=time.monotonic,
        disable=not (_console.is_terminal and is_first_rank()),
    )
    task = progress.add_task(label, total=total, completed=done, note='')
    state = progress.tasks[0]
    said_at, said_done = time.monotonic(), -total

    def advance(note: str = '') -> None:
        nonlocal said_at, said_done
        progress.update(task, advance=1, note=note)
        due = time.monotonic() - said_at > _QUIET_SECONDS and state.completed - said_done >= total / 10
        if due and progress.disable:
            said_at, said_done = time.monotonic(), int(state.completed)
            left = f', {timedelta(seconds=seconds)} left' if (seconds := state.time_remaining) else ''
            say(f'{label} {said_done}/{total}{left}  {note}'.rstrip())

    with progress:
        yield advance


def track(items: Iterable[T], label: str, total: int) -> Iterator[T]:
    """Iterate over ``items`` under a progress bar."""
    with bar(label, total) as advance:
        for item in items:
            yield item
            advance()
