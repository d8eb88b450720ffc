"""Times a whole UaDAN training step, with its optimiser, hooks and logging."""

import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch

import mmda.register  # noqa: F401
from mmda.benchmark.stock import StockStep, stock_batch
from mmda.config import load_config
from mmda.datasets.synthetic import write_pair
from mmda.hardware import default_device, device_name, precision_name
from mmda.progress import bar
from mmda.runner import AdaptRunner


def _started(config: str, folder: Path, options: dict[str, Any]) -> Any:
    """The runner of ``tools/train.py``, brought to just before its first iteration."""
    write_pair(folder, (1, 1, 0), size=(608, 1216))
    data = {
        'data.root': str(folder),
        'data.source': 'source.json',
        'data.target': 'target',
        'data.scale': (1216, 608),
    }
    runner = AdaptRunner.from_cfg(load_config(config, {**data, 'work_dir': str(folder / 'run'), **options}))
    loop: Any = runner.train_loop
    runner.optim_wrapper = runner.build_optim_wrapper(runner.optim_wrapper)
    runner.param_schedulers = runner.build_param_scheduler(runner.param_schedulers)
    runner.call_hook('before_run')
    runner._init_model_weights()
    loop.start()
    return runner


def _milliseconds(step: Callable[[], Any], count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        step()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return 1000 * (time.perf_counter() - start) / count


def time_step(
    config: str, folder: Path, repeats: int, options: dict[str, Any] | None = None
) -> dict[str, Any]:
    """Our step and the two stock ones in turn, on the same weights, 608x1216 images and RoI counts."""
    runner = _started(config, folder, {'default_hooks.checkpoint.minutes': float('inf'), **(options or {})})
    device, batch = default_device(), next(iter(runner.train_dataloader))
    precision = precision_name(runner.model.precision, device)
    sides = {'mmda': partial(runner.train_loop.run_iter, batch)}
    for name, tuned in (('stock_default', False), ('stock_tuned', True)):
        stock = StockStep(runner.model, runner.cfg.optim_wrapper, tuned, precision == 'bfloat16')
        for group in stock.optim_wrapper.param_groups:  # the rate at which our warm-up starts
            group['lr'] *= runner.cfg.param_scheduler[0].start_factor
        sides[name] = partial(stock, stock_batch(batch.views))
    count = 20 if device.type == 'cuda' else 1  # steps between two waits for the device
    times: dict[str, list[float]] = {name: [] for name in sides}
    with bar('Timing', (repeats + 1) * len(sides)) as advance:
        for _ in range(repeats + 1):
            for name, step in sides.items():
                times[name].append(_milliseconds(step, count))
                advance()
    row: dict[str, Any] = {'device': device_name(device), 'precision': precision}
    for name, (first, *rest) in times.items():
        row |= {
            f'{name}_ms': statistics.median(rest),
            f'{name}_range_ms': [min(rest), max(rest)],
            f'{name}_warm_up_ms': first * count,
        }
    return row
