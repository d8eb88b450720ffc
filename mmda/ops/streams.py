"""Independent parts of a captured step, as parallel branches of its CUDA graph.

One image's convolutions fill only part of a large GPU, and NMS or sampling far less. Outside a capture,
everything runs in order on one stream; ``engine/capture.py`` checks each graph against that.
"""

from collections.abc import Callable, Hashable
from functools import cache
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

T = TypeVar('T')
Fork = torch.cuda.Event | None  # where branches start; without one there are none


def fork() -> Fork:
    """This point of the graph that is being captured, if there is one."""
    captured = torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()
    return torch.cuda.current_stream().record_event() if captured else None


@cache
def _stream(device: int, lane: Hashable) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


class Branches:
    """Results that are each computed once."""

    def __init__(self, start: Fork = None) -> None:
        self._start = start
        self._results: dict[Hashable, tuple[Any, Fork]] = {}

    def once(self, key: Hashable, function: Callable[[], T], lane: Hashable | None = None) -> T:
        """``function()``, or what it gave the first time for ``key``.

        On a ``lane`` it does not wait for the caller's earlier work. It may then read only what was ready at
        ``start`` and results that it asks of this method, and write to no buffer. A lane runs in order.
        """
        if key not in self._results:
            self._results[key] = self._compute(function, lane)
        result, done = self._results[key]
        if done is not None:
            stream = torch.cuda.current_stream()
            stream.wait_event(done)
            for tensor in (leaf for leaf in tree_leaves(result) if isinstance(leaf, Tensor)):
                tensor.record_stream(stream)  # or its own lane could reuse the memory while it is read here
        return result

    def _compute(self, function: Callable[[], T], lane: Hashable | None) -> tuple[T, Fork]:
        if self._start is None:
            return function(), None
        stream = torch.cuda.current_stream() if lane is None else _stream(torch.cuda.current_device(), lane)
        stream.wait_event(self._start)
        with torch.cuda.stream(stream):
            return function(), stream.record_event()
