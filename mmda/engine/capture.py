"""Replays a forward and backward pass as a CUDA graph, one per phase and set of shapes."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from mmda.errors import MmdaError
from mmda.progress import say
from mmda.structures import Views

_EAGER_RUNS = 2  # real steps before a capture, in which cuDNN tunes and Triton compiles
_MAX_GRAPHS = 128


class Graphs:
    """Calls functions that read views and write only into buffers of their own. All share a memory pool."""

    def __init__(self) -> None:
        self.captured: dict[Any, tuple[torch.cuda.CUDAGraph, list[torch.Tensor]]] = {}
        self._runs: Counter[Any] = Counter()
        self._pool, self._stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream()

    def run(self, function: Callable[[Views], None], views: Views) -> None:
        """``function(views)``: eagerly while its shapes are new, and from then on as a graph."""
        tensors = [leaf for leaf in tree_leaves(views) if leaf is not None]
        key = function, *(tensor.shape for tensor in tensors)
        self._runs[key] += 1
        if self._runs[key] == _EAGER_RUNS + 1:
            self._capture(key, function, views)
        if key in self.captured:
            graph, inputs = self.captured[key]
            for static, tensor in zip(inputs, tensors, strict=True):
                static.copy_(tensor)
            graph.replay()
            return
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):  # libraries set up their workspaces per stream
            function(views)
        torch.cuda.current_stream().wait_stream(self._stream)

    def _capture(self, key: Any, function: Callable[[Views], None], views: Views) -> None:
        if len(self.captured) == _MAX_GRAPHS:
            say(f'There are over {_MAX_GRAPHS} shapes of batch; this one runs without a CUDA graph.')
            return
        inputs, graph = tree_map_only(torch.Tensor, torch.clone, views), torch.cuda.CUDAGraph()
        try:  # thread-local, because the loader's thread goes on pinning memory
            with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode='thread_local'):
                function(inputs)
        except RuntimeError as error:  # a failed capture leaves the random generator unusable
            raise MmdaError(
                f'The step could not be captured as a CUDA graph ({str(error).splitlines()[0]}). '
                'Run again with --resume --cfg-options train_cfg.cuda_graphs=False.'
            ) from error
        self.captured[key] = graph, [leaf for leaf in tree_leaves(inputs) if leaf is not None]
