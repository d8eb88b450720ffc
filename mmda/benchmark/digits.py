"""Times one A, B, C cycle of MCD on digits, beside a plain PyTorch loop with the same updates."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmda.benchmark.timing import Options, alternate, row, started
from mmda.hardware import default_device, precision_name


class PlainCycle:
    """The paper's network and three optimisers. ``tuned`` adds bf16, channels-last and fused updates."""

    def __init__(self, tuned: bool, repeats: int) -> None:
        self.device, self.repeats = default_device(), repeats
        self.bf16 = tuned and precision_name('auto', self.device) == 'bfloat16'
        self.g = nn.Sequential(
            *(nn.Conv2d(1, 32, 5, bias=False), nn.BatchNorm2d(32), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Conv2d(32, 48, 5, bias=False), nn.BatchNorm2d(48), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()),
        )
        self.fs = [
            nn.Sequential(
                *(nn.Dropout(), nn.Linear(768, 100, False), nn.BatchNorm1d(100), nn.ReLU()),
                *(nn.Dropout(), nn.Linear(100, 100, False), nn.BatchNorm1d(100), nn.ReLU()),
                *(nn.Dropout(), nn.Linear(100, 10)),
            )
            for _ in range(2)
        ]
        layout = torch.channels_last if tuned else torch.contiguous_format
        self.optimisers = [
            torch.optim.Adam(
                net.to(self.device, memory_format=layout).parameters(),  # type: ignore[call-overload]
                2e-4,
                weight_decay=5e-4,
                fused=tuned or None,
            )
            for net in (self.g, *self.fs)
        ]

    def _logits(self, x: Tensor, train_generator: bool = True) -> list[Tensor]:
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16):
            with torch.set_grad_enabled(train_generator):
                features = self.g(x)
            return [f(features).float() for f in self.fs]

    def _update(self, loss: Tensor, optimisers: list[torch.optim.Adam]) -> None:
        for optimiser in optimisers:
            optimiser.zero_grad()
        loss.backward()
        for optimiser in optimisers:
            optimiser.step()

    def __call__(self, source: Tensor, labels: Tensor, target: Tensor) -> None:
        source, labels, target = (tensor.to(self.device) for tensor in (source, labels, target))

        def supervised(train_generator: bool) -> Tensor:
            first, second = self._logits(source, train_generator)
            return F.cross_entropy(first, labels) + F.cross_entropy(second, labels)

        def apart(train_generator: bool) -> Tensor:
            first, second = self._logits(target, train_generator)
            return (first.softmax(1) - second.softmax(1)).abs().mean()

        self._update(supervised(True), self.optimisers)
        self._update(supervised(False) - apart(False), self.optimisers[1:])
        for _ in range(self.repeats):
            self._update(apart(True), self.optimisers[:1])


def time_cycle(folder: Path, repeats: int, options: Options = None) -> list[dict[str, Any]]:
    """128 images of noise per domain, and four repeats of step C."""
    for seed, name in enumerate(('mnist', 'usps')):
        images = np.random.default_rng(seed).integers(256, size=(128, 28, 28), dtype=np.uint8)
        np.savez(folder / name, x_train=images, y_train=np.arange(128) % 10)
    runner, batches = started('mcd/mnist_to_usps', folder, {'data.val': None, **(options or {})})
    source, target = batches[0].views.values()
    xs, xt = (view.inputs[:, None, :, :, 0] / 127.5 - 1 for view in (source, target))
    sides = {'mmda': partial(runner.train_loop.run_iter, batches)}
    for name, tuned in (('stock_default', False), ('stock_tuned', True)):
        cycle = PlainCycle(tuned, runner.model.methods.mcd.repeats)
        sides[name] = partial(cycle, xs, source.labels.long(), xt)
    return [row(**alternate(sides, repeats, steps=5))]
