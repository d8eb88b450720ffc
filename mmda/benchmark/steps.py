"""Times a whole training step, with its optimiser, hooks and logging."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from itertools import cycle
from math import prod
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch.utils.flop_counter import FlopCounterMode

from mmda.apis.recipes import shipped_methods
from mmda.benchmark.stock import Level, StockStep, stock_batch
from mmda.benchmark.timing import Options, against_stock, alternate, matrix_rate, row, spread, started
from mmda.config import load_config
from mmda.datasets.synthetic import write_pair
from mmda.errors import MmdaError
from mmda.structures import Batch

Size = tuple[int, int]  # height and width, in pixels

FULL_SIZE = 608, 1216
_VOC_SIZES = (375, 500), (500, 375), (333, 500), (500, 333), (281, 500), (400, 500), (334, 500), (500, 500)


def started_on(
    config: str, folder: Path, sizes: Sequence[Size], batch_size: int, options: Options
) -> tuple[Any, list[Batch]]:
    """:func:`started` on one batch of generated images of each of ``sizes``."""
    for number, size in enumerate(sizes):
        write_pair(folder / str(number), (batch_size, batch_size, 0), size)
    data = {
        'data.source': [f'{number}/source.json' for number in range(len(sizes))],
        'data.target': [f'{number}/target' for number in range(len(sizes))],
        'data.scale': FULL_SIZE[::-1],
        'train_dataloader.batch_size': batch_size,
        'train_dataloader.cache_gb': 0,
    }
    return started(config, folder, data | (options or {}))


def _gigaflop(step: Callable[[], Any]) -> float:
    """The arithmetic of one step's convolutions and matrix products. Unlike a time, it has no noise."""
    fused = torch.ops.aten.cudnn_convolution_relu, torch.ops.aten.cudnn_convolution_add_relu
    formulas = dict.fromkeys(fused, lambda _, weight, *__, out_shape: 2 * prod(out_shape) * prod(weight[1:]))
    formulas[torch.ops.aten.baddbmm_] = lambda _, left, *__, out_shape: 2 * prod(out_shape) * left[2]
    if torch.backends.mkldnn.is_available():  # whose weight comes last of its four-dimensional arguments
        formulas[torch.ops.mkldnn._convolution_pointwise] = lambda *shapes, out_shape: (
            2 * prod(out_shape) * prod([shape for shape in shapes[:3] if len(shape) == 4][-1][1:])
        )
    with FlopCounterMode(display=False, custom_mapping=formulas) as counter:
        step()
    return counter.get_total_flops() / 1e9


def time_step(
    config: str,
    batch_size: int,
    mixed: bool,
    folder: Path,
    repeats: int,
    options: Options = None,
    compiled: bool = False,
) -> list[dict[str, Any]]:
    """Our step and the stock ones, on the same weights, images and RoI counts.

    The images are 608x1216 or, if ``mixed``, have eight of PASCAL VOC's shapes.
    """
    runner, _ = started_on(config, folder, _VOC_SIZES if mixed else [FULL_SIZE], batch_size, options)
    count = (20 if torch.cuda.is_available() else 2) if mixed else 1
    batches = list(map(runner.train_dataloader.item, range(count)))
    views = [view for (batch,) in batches for view in batch.views.values()]

    def in_turn(step: Callable[[Any], Any], inputs: list[Any]) -> Callable[[], Any]:
        return partial(next, map(step, cycle(inputs)))

    def stock(level: Level) -> Callable[[], Any]:
        step = StockStep(runner.model, runner.cfg.optim_wrapper, level)
        for group in step.optim_wrapper.param_groups:  # the rate at which our warm-up starts
            group['lr'] *= runner.cfg.param_scheduler[0].start_factor
        return in_turn(step, [stock_batch(batch.views) for (batch,) in batches])

    ours = in_turn(runner.train_loop.run_iter, batches)
    work = None if mixed else _gigaflop(ours)
    figures = against_stock(ours, stock, repeats, compiled, steps=count)
    own, graphs = figures['mmda'], runner.train_loop.updater.graphs
    own['graphs'] = len(graphs.captured) if graphs else 0
    own['padding'] = 1 - sum(v.sizes.prod(1).sum().item() for v in views) / sum(
        v.images[..., 0].numel() for v in views
    )
    if work:
        own |= {'gflop': work, 'matrix_share': work / own['ms'] / matrix_rate()}
    return [row(**figures)]


def time_methods(preset: str, folder: Path, repeats: int, options: Options = None) -> list[dict[str, Any]]:
    """Each method's step beside source-only's, with every part of the method active."""
    sides: dict[str, Callable[[], Any]] = {}
    for method in (name for name in shipped_methods() if 'oracle' not in name):
        runner, batch = started_on(f'{method}/preset_{preset}', folder / method, [FULL_SIZE], 1, options)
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


def time_start(config: str, folder: Path, repeats: int, options: Options = None) -> list[dict[str, Any]]:
    """From the command to the end of its first step. The warm-up round fills the caches on disk."""
    write_pair(folder, (2, 2, 0), size=(1024, 2048))
    settings: dict[str, Any] = {
        'data.source': 'source.json',
        'data.target': 'target',
        'data.root': str(folder),
    }
    settings |= {'train_cfg.max_iters': 2, 'default_hooks.logger.interval': 1, **(options or {})}
    (folder / 'config.py').write_text(load_config(config, settings).pretty_text)
    times = []
    for number in range(repeats + 1):
        command = sys.executable, '-m', 'mmda', 'train', 'config.py', '--work-dir', str(number)
        began, own_cache = time.perf_counter(), os.environ | {'MMDA_CACHE': str(folder / 'cache')}
        with subprocess.Popen(command, cwd=folder, env=own_cache, stderr=subprocess.PIPE) as process:
            while not any('Iter(train)' in log.read_text() for log in folder.glob(f'{number}/*/*.log')):
                if process.poll():
                    raise MmdaError(process.communicate()[1].decode())
                time.sleep(0.05)
            times.append(1000 * (time.perf_counter() - began))
            process.kill()
    return [row(mmda=spread(times))]
