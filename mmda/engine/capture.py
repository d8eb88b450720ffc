"""Replays a function of tensors as a CUDA graph, one per function and set of shapes."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from mmda.progress import say

T = TypeVar('T')

_MAX_GRAPHS = 128
_TOLERANCE = 0.05  # of a result's norm. Sums in another order move it a little, and a fault moves it far.


class _Graph(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    result: Any


def _tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if leaf is not None]


def _differs(replayed: Tensor, eager: Tensor) -> bool:
    eager = eager.float()
    return bool(eager.isfinite().all() and not (replayed - eager).norm() <= _TOLERANCE * eager.norm())


class Graphs:
    """Calls a function eagerly while its shapes are new, and then as a graph that was checked against that.

    If a capture or its check fails, all later calls are eager. The graphs share one pool of memory.

    Args:
        eager_runs: Calls before the one that captures. In the first, cuDNN tunes and Triton compiles.
        state: Gives the tensors that a call may change besides its result.
    """

    def __init__(self, eager_runs: int = 1, state: Callable[[], Iterable[Tensor]] = tuple) -> None:
        self.eager_runs, self.state = eager_runs, state
        self.captured: dict[Any, _Graph] = {}
        self.fault: str | None = None  # why graphs were given up
        self._runs: Counter[Any] = Counter()
        self._pool, self._stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream()
        self._generator = torch.cuda.default_generators[torch.cuda.current_device()]
        # Graphs have parallel branches, so gradients do arrive from several streams.
        torch.autograd.graph.set_warn_on_accumulate_grad_stream_mismatch(False)

    def run(self, function: Callable[[Any], T], inputs: Any) -> T:
        """``function(inputs)``; both are nests of tensors. The next call may overwrite the result."""
        tensors = _tensors(inputs)
        key = function, *(tensor.shape for tensor in tensors)
        if key in self.captured:
            graph, statics, result = self.captured[key]
            for static, tensor in zip(statics, tensors, strict=True):
                static.copy_(tensor)
            graph.replay()
            return result
        self._runs[key] += 1
        due = self._runs[key] > self.eager_runs and not self.fault and len(self.captured) < _MAX_GRAPHS
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):  # a capture may not meet anything of the default stream
            result = self._capture_and_check(key, function, inputs) if due else function(inputs)
        torch.cuda.current_stream().wait_stream(self._stream)
        return result

    def _capture_and_check(self, key: Any, function: Callable[[Any], T], inputs: Any) -> T:
        """Replays the new graph once, undoes that, and makes the real call eagerly."""
        state, random = list(self.state()), self._generator.clone_state()
        before = [tensor.clone() for tensor in state]
        try:
            graph = self._capture(function, inputs)
            graph.graph.replay()
            replayed = [tensor.to(torch.float32, copy=True) for tensor in _tensors(graph.result)]
            self._generator.set_state(random.get_state())
        except RuntimeError as error:
            self.fault = str(error).splitlines()[0]
            self._generator.graphsafe_set_state(random)  # its own state is left marked as being captured
        if state:
            torch._foreach_copy_(state, before)
        result = function(inputs)
        if not self.fault and any(map(_differs, replayed, _tensors(result))):
            self.fault = 'a replay differs from the eager step'
        if self.fault:
            self.captured.clear()
            say(
                f'CUDA graphs are not usable here ({self.fault}). The work goes on without them, more slowly.'
            )
            return result
        self.captured[key] = graph
        if len(self.captured) == _MAX_GRAPHS:
            say(f'There are {_MAX_GRAPHS} shapes of batch. Any further ones run without a CUDA graph.')
        return result

    def _capture(self, function: Callable[[Any], Any], inputs: Any) -> _Graph:
        inputs, graph = tree_map_only(Tensor, torch.clone, inputs), torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        torch.cuda.empty_cache()  # the graphs' pool cannot use what eager steps have freed
        graph.capture_begin(self._pool, capture_error_mode='thread_local')  # loaders go on pinning memory
        try:
            result = function(inputs)
        except BaseException:
            with suppress(RuntimeError):  # the first error is the one that names the cause
                graph.capture_end()
            raise
        graph.capture_end()
        return _Graph(graph, _tensors(inputs), result)
