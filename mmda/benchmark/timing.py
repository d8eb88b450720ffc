"""Taking turns at timing, and runs that are ready for their first iteration."""

import gc
import statistics
import time
from collections.abc import Callable, Mapping
from operator import itemgetter
from pathlib import Path
from typing import Any

import torch

import mmda.register  # noqa: F401
from mmda.benchmark.stock import Level
from mmda.config import load_config
from mmda.hardware import compute_dtype, default_device, device_name, precision_name
from mmda.progress import bar
from mmda.runner import AdaptRunner
from mmda.structures import Batch

Options = dict[str, Any] | None


def started(config: str, folder: Path, options: Options) -> tuple[Any, list[Batch]]:
    """The runner of ``tools/train.py`` on the data in ``folder``, and the batches of its first iteration."""
    own = {
        'data.root': str(folder),
        'work_dir': str(folder / 'run'),
        'default_hooks.checkpoint.minutes': float('inf'),
        'watch.looks': 0,
    }
    runner = AdaptRunner.from_cfg(load_config(config, own | (options or {})))
    loop: Any = runner.train_loop
    runner.optim_wrapper = runner.build_optim_wrapper(runner.optim_wrapper)
    if runner.param_schedulers:
        runner.param_schedulers = runner.build_param_scheduler(runner.param_schedulers)
    runner.call_hook('before_run')
    runner._init_model_weights()
    loop.start()
    return runner, next(iter(runner.train_dataloader))


def milliseconds(step: Callable[[], Any], count: int) -> float:
    """The mean of ``count`` calls, with one wait for the device at their end."""
    start = time.perf_counter()
    for _ in range(count):
        step()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return 1000 * (time.perf_counter() - start) / count


def spread(times: list[float]) -> dict[str, Any]:
    """The median and range of ``times``, in milliseconds, of which the first is a warm-up."""
    first, *rest = times
    return {'ms': statistics.median(rest), 'range_ms': [min(rest), max(rest)], 'warm_up_ms': first}


def alternate(
    sides: Mapping[str, Callable[[], Any]], repeats: int, steps: int = 1, least_on_gpu: int = 20
) -> dict[str, dict[str, Any]]:
    """Time ``steps`` calls of each side in turn, after a round of warm-up."""
    count = max(steps, least_on_gpu * torch.cuda.is_available())
    times: dict[str, list[float]] = {name: [] for name in sides}
    with bar('Timing', (repeats + 1) * len(sides)) as advance:
        for _ in range(repeats + 1):
            for name, step in sides.items():
                times[name].append(milliseconds(step, count))
                advance()
    return {name: spread(own) | {'warm_up_ms': own[0] * count} for name, own in times.items()}


def against_stock(
    ours: Callable[[], Any],
    stock: Callable[[Level], Callable[[], Any]],
    repeats: int,
    compiled: bool,
    steps: int = 1,
) -> dict[str, dict[str, Any]]:
    """:func:`alternate` with each level of ``stock``. If ``compiled`` is the faster, it is the tuned side."""
    on_gpu = torch.cuda.is_available()
    gc.collect()
    torch.cuda.empty_cache()
    first = milliseconds(ours, count := max(3 * steps, 12) if on_gpu else 1) * count  # tunes and captures
    held = {'mb': torch.cuda.memory_reserved() / 1e6} if on_gpu else {}  # before the stock side takes any
    levels: list[Level] = ['default', 'tuned', 'compiled']
    figures = alternate(
        {'mmda': ours} | {f'stock_{x}': stock(x) for x in levels[: 2 + compiled]}, repeats, steps
    )
    figures['mmda'] |= held | {'warm_up_ms': first}
    if compiled:
        figures['stock_eager'] = figures['stock_tuned']
        figures['stock_tuned'] = min(figures['stock_eager'], figures['stock_compiled'], key=itemgetter('ms'))
    return figures


def matrix_rate() -> float:
    """GFLOP per millisecond of a large matrix product, in the precision of training."""
    device = default_device()
    side = 8192 if device.type == 'cuda' else 2048
    matrix = torch.randn(side, side, device=device).to(compute_dtype('auto', device))
    return 2 * side**3 / 1e9 / min(milliseconds(lambda: matrix @ matrix, 3) for _ in range(4))


def row(**sides: dict[str, Any]) -> dict[str, Any]:
    """The machine, and each side's figures as ``<side>_<figure>``."""
    device = default_device()
    machine = {'device': device_name(device), 'precision': precision_name('auto', device)}
    return machine | {f'{name}_{key}': value for name, side in sides.items() for key, value in side.items()}
