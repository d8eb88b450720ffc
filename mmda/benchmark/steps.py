"""Times a whole training step, with its optimiser, hooks and logging."""

import os
from collections.abc import Callable
from contextlib import closing
from functools import partial
from math import prod
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch.utils.flop_counter import FlopCounterMode

from mmda.apis.recipes import shipped_methods
from mmda.benchmark.stock import StockStep, stock_batch
from mmda.benchmark.timing import Options, alternate, milliseconds, row, started
from mmda.datasets.synthetic import write_pair
from mmda.hardware import default_device, precision_name
from mmda.structures import Batch


def _started(config: str, folder: Path, options: Options) -> tuple[Any, list[Batch]]:
    write_pair(folder, (1, 1, 0), size=(608, 1216))
    data = {'data.source': 'source.json', 'data.target': 'target', 'data.scale': (1216, 608)}
    return started(config, folder, data | (options or {}))


def _gigaflop(step: Callable[[], Any]) -> float:
    """The arithmetic of one step's convolutions and matrix products. Unlike a time, it has no noise."""
    formulas = {}
    if torch.backends.mkldnn.is_available():  # whose weight comes last of its four-dimensional arguments
        formulas[torch.ops.mkldnn._convolution_pointwise] = lambda *shapes, out_shape: (
            2 * prod(out_shape) * prod([shape for shape in shapes[:3] if len(shape) == 4][-1][1:])
        )
    with FlopCounterMode(display=False, custom_mapping=formulas) as counter:
        step()
    return counter.get_total_flops() / 1e9


def time_step(config: str, folder: Path, repeats: int, options: Options = None) -> list[dict[str, Any]]:
    """Our step and the two stock ones, on the same weights, 608x1216 images and RoI counts."""
    runner, batch = _started(config, folder, options)
    sides: dict[str, Callable[[], Any]] = {'mmda': partial(runner.train_loop.run_iter, batch)}
    work = _gigaflop(sides['mmda'])
    milliseconds(sides['mmda'], 3 if torch.cuda.is_available() else 1)
    held = torch.cuda.memory_reserved() / 1e6  # with the graph's pool, and before the stock side takes any
    bf16 = precision_name('auto', default_device()) == 'bfloat16'
    for name, tuned in (('stock_default', False), ('stock_tuned', True)):
        stock = StockStep(runner.model, runner.cfg.optim_wrapper, tuned, bf16)
        for group in stock.optim_wrapper.param_groups:  # the rate at which our warm-up starts
            group['lr'] *= runner.cfg.param_scheduler[0].start_factor
        sides[name] = partial(stock, stock_batch(batch[0].views))
    figures = alternate(sides, repeats)
    figures['mmda'] |= {'gflop': work} | ({'mb': held} if torch.cuda.is_available() else {})
    return [row(**figures)]


def time_methods(preset: str, folder: Path, repeats: int, options: Options = None) -> list[dict[str, Any]]:
    """Each method's step beside source-only's, with every part of the method active."""
    sides: dict[str, Callable[[], Any]] = {}
    for method in (name for name in shipped_methods() if name != 'oracle'):
        runner, batch = _started(f'{method}/preset_{preset}', folder / method, options)
        for part in runner.model.methods.values():
            part.start = 0
        sides[method] = partial(runner.train_loop.run_iter, batch)
    work = {method: {'gflop': _gigaflop(step)} for method, step in sides.items()}
    times = {method: own | work[method] for method, own in alternate(sides, repeats).items()}
    control = times.pop('source_only')
    return [{'method': method, **row(mmda=own, source_only=control)} for method, own in times.items()]


def time_from_files(config: str, folder: Path, repeats: int, options: Options = None) -> list[dict[str, Any]]:
    """Steps fed by the loader from 2048x1024 PNG files that it has seen before, and steps without it."""
    on_gpu = torch.cuda.is_available()
    write_pair(folder, (8, 8, 0) if on_gpu else (1, 1, 0), size=(1024, 2048))
    with mock.patch.dict(os.environ, MMDA_CACHE=str(folder / 'cache')):
        runner, batch = started(
            config, folder, {'data.source': 'source.json', 'data.target': 'target', **(options or {})}
        )
    step, loader = runner.train_loop.run_iter, iter(runner.train_dataloader)
    sides: dict[str, Callable[[], Any]] = {'mmda': lambda: step(next(loader)), 'bare': partial(step, batch)}
    with closing(loader):
        return [row(**alternate(sides, repeats, steps=100 if on_gpu else 1))]
