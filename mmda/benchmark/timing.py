"""Taking turns at timing, and runs that are ready for their first iteration."""

import statistics
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch

import mmda.register  # noqa: F401
from mmda.config import load_config
from mmda.hardware import default_device, device_name, precision_name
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


def alternate(
    sides: Mapping[str, Callable[[], Any]], repeats: int, steps: int = 1
) -> dict[str, dict[str, Any]]:
    """Time ``steps`` calls of each side in turn, after a round of warm-up. A GPU gets at least 20."""
    count = max(steps, 20 * torch.cuda.is_available())
    times: dict[str, list[float]] = {name: [] for name in sides}
    with bar('Timing', (repeats + 1) * len(sides)) as advance:
        for _ in range(repeats + 1):
            for name, step in sides.items():
                times[name].append(milliseconds(step, count))
                advance()
    return {
        name: {'ms': statistics.median(rest), 'range_ms': [min(rest), max(rest)], 'warm_up_ms': first * count}
        for name, (first, *rest) in times.items()
    }


def row(**sides: dict[str, Any]) -> dict[str, Any]:
    """The machine, and each side's figures as ``<side>_<figure>``."""
    device = default_device()
    machine = {'device': device_name(device), 'precision': precision_name('auto', device)}
    return machine | {f'{name}_{key}': value for name, side in sides.items() for key, value in side.items()}
