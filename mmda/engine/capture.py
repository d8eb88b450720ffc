"""Replays a forward and backward pass as a CUDA graph, one per phase and set of shapes."""

from collections import Counter
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from mmda.engine.gradients import Gradients
from mmda.progress import say
from mmda.structures import Views

_MAX_GRAPHS = 128
_TOLERANCE = 0.05  # of a gradient's norm. Sums in another order move it a little, and a fault moves it far.


class _Graph(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]


def _tensors(views: Views) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(views) if leaf is not None]


class Graphs:
    """Runs a pass eagerly while its shapes are new, and then as a graph that has been checked against that.

    If a capture or its check fails, all later passes are eager. The graphs share one pool of memory.
    """

    def __init__(self) -> None:
        self.captured: dict[Any, _Graph] = {}
        self.fault: str | None = None  # why graphs were given up
        self._runs: Counter[Any] = Counter()
        self._pool, self._stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream()
        self._generator = torch.cuda.default_generators[torch.cuda.current_device()]

    def run(self, gradients: Gradients, views: Views) -> None:
        """Has the effect of ``gradients(views)``."""
        tensors = _tensors(views)
        key = gradients, *(tensor.shape for tensor in tensors)
        self._runs[key] += 1
        if key in self.captured:
            graph, inputs = self.captured[key]
            for static, tensor in zip(inputs, tensors, strict=True):
                static.copy_(tensor)
            graph.replay()
            return
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):  # a capture may not meet anything of the default stream
            # In the first run cuDNN tunes, Triton compiles, and the buffer of gradients is laid out.
            if self._runs[key] == 2 and not self.fault and len(self.captured) < _MAX_GRAPHS:
                self._capture_and_check(key, gradients, views)
            else:
                gradients(views)
        torch.cuda.current_stream().wait_stream(self._stream)

    def _capture_and_check(self, key: Any, gradients: Gradients, views: Views) -> None:
        """Replays the new graph once, undoes that, and takes the real step eagerly."""
        buffers, random = list(gradients.model.buffers()), self._generator.clone_state()
        before = [buffer.clone() for buffer in buffers]
        try:
            graph = self._capture(gradients, views)
            graph.graph.replay()
            self._generator.set_state(random.get_state())
        except RuntimeError as error:
            self.fault = str(error).splitlines()[0]
            self._generator.graphsafe_set_state(random)  # its own state is left marked as being captured
        replayed = gradients.flat.clone()
        if buffers:
            torch._foreach_copy_(buffers, before)
        gradients(views)
        sizes = len(gradients.gradient), len(gradients.scalars)
        for ours, eager in zip(replayed.split(sizes), gradients.flat.split(sizes), strict=True):
            if eager.isfinite().all() and not (ours - eager).norm() <= _TOLERANCE * eager.norm():
                self.fault = self.fault or 'a replay differs from the eager step'
        if self.fault:
            self.captured.clear()
            say(
                f'CUDA graphs are not usable here ({self.fault}). Training goes on without them, more slowly.'
            )
            return
        self.captured[key] = graph
        if len(self.captured) == _MAX_GRAPHS:
            say(f'There are {_MAX_GRAPHS} shapes of batch. Any further ones run without a CUDA graph.')

    def _capture(self, gradients: Gradients, views: Views) -> _Graph:
        inputs, graph = tree_map_only(Tensor, torch.clone, views), torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        torch.cuda.empty_cache()  # the graphs' pool cannot use what eager steps have freed
        graph.capture_begin(self._pool, capture_error_mode='thread_local')  # loaders go on pinning memory
        try:
            gradients(inputs)
        except BaseException:
            with suppress(RuntimeError):  # the first error is the one that names the cause
                graph.capture_end()
            raise
        graph.capture_end()
        return _Graph(graph, _tensors(inputs))
