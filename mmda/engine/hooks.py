"""Hooks that move the methods on, keep the run fast, log the validation loss and show progress."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any

import torch
from mmengine.hooks import Hook
from torch.utils._pytree import tree_map_only

from mmda.progress import bar, say
from mmda.structures import Phase, View

_UPKEEP_INTERVAL = 1000  # iterations
# The priority of a slow hook. What runs after MMEngine's timer is logged as waiting for the next batch.
BEFORE_THE_TIMER = 'ABOVE_NORMAL'


class MethodHook(Hook):
    """Calls the model's ``update`` between iterations: for ramps, averages and other state of its methods."""

    priority = 'HIGH'  # before a checkpoint is saved

    def after_train_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        runner.model.update(runner.iter + 1, runner.max_iters)


class UpkeepHook(Hook):
    """Keeps a long run fast: it shortens the logs' histories, and says when the loader cannot keep up."""

    def __init__(self) -> None:
        self._said = False

    def after_train_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        if not self.every_n_train_iters(runner, _UPKEEP_INTERVAL):
            return
        scalars = runner.message_hub.log_scalars
        for history in scalars.values():  # each is copied whole whenever it grows
            history.max_length = max(_UPKEEP_INTERVAL, runner.log_processor.window_size)
        waiting, total = (scalars[f'train/{key}'].mean(_UPKEEP_INTERVAL) for key in ('data_time', 'time'))
        if waiting > total / 5:
            text = (
                f'The loader is the bottleneck: {waiting / total:.0%} of the time is spent waiting for it. '
                'If that lasts beyond the first pass over the data, raise train_dataloader.num_workers or '
                'train_dataloader.cache_gb.'
            )
            runner.logger.info(text)
            if not self._said:
                say(text)
            self._said = True


class ValidationLossHook(Hook):
    """Logs the loss of the method ``det`` on some validation ``views`` as ``val_loss``, ten times in a run.

    It leaves no trace in the weights, the buffers or the random streams.
    """

    priority = BEFORE_THE_TIMER

    def __init__(self, views: Callable[[], Iterable[View]]) -> None:
        self.views = views

    def after_train_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        if not self.every_n_train_iters(runner, max(50, runner.max_iters // 10)):
            return
        device, losses = runner.train_loop.updater.device, []
        runner.model.eval()
        with torch.no_grad(), torch.random.fork_rng([device] if device.type == 'cuda' else []):
            for view in self.views():
                views = dict.fromkeys(
                    ('source', 'target'), tree_map_only(torch.Tensor, lambda t: t.to(device), view)
                )
                losses.append(runner.model.losses(views, Phase('val', ('det',)))['loss'])
        runner.model.train()
        loss = torch.stack(losses).mean().item()
        runner.logger.info(f'Detection loss on {len(losses)} validation images: {loss:.4f}')
        runner.visualizer.add_scalars({'val_loss': loss}, step=runner.iter + 1)


class ProgressHook(Hook):
    """One bar for training, then one for the final score."""

    priority = 'LOWEST'

    def __init__(self) -> None:
        self._bar = ExitStack()

    def close(self, *_args: Any, **_kwargs: Any) -> None:
        """Take the bar down."""
        self._bar.close()

    after_train = after_test_epoch = close

    def before_train(self, runner: Any) -> None:
        self._advance = self._bar.enter_context(bar('Training', runner.max_iters, runner.iter))

    def after_train_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        loss = runner.train_loop.latest.get('loss')
        self._advance('' if loss is None else f'loss {loss:.2f}')

    def before_test_epoch(self, runner: Any) -> None:
        self._advance = self._bar.enter_context(bar('Scoring', len(runner.test_dataloader)))

    def after_test_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        self._advance()
