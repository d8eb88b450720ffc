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


@cache
def _stream(device: torch.device, lane: Hashable) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


class Branches:
    """The results of one step, each computed once. Make it after the step's inputs are ready."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        captured = device.type == 'cuda' and torch.cuda.is_current_stream_capturing()
        self._start = torch.cuda.current_stream().record_event() if captured else None
        self._results: dict[Hashable, tuple[Any, torch.cuda.Event | None]] = {}

    def once(self, key: Hashable, function: Callable[[], T], lane: Hashable | None = None) -> T:
        """``function()``, or what it gave the first time for ``key``.

        On a ``lane`` it does not wait for the caller's earlier work. It may then read only weights, the
        step's inputs, and results that it asks of this method. Calls on one lane run in order.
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

    def _compute(self, function: Callable[[], T], lane: Hashable | None) -> tuple[T, torch.cuda.Event | None]:
        if self._start is None:
            return function(), None
        stream = torch.cuda.current_stream() if lane is None else _stream(self.device, lane)
        stream.wait_event(self._start)
        with torch.cuda.stream(stream):
            return function(), stream.record_event()
