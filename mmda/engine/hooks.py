"""Hooks that move the methods on and show progress."""

from contextlib import ExitStack
from typing import Any

from mmengine.hooks import Hook

from mmda.progress import bar


class MethodHook(Hook):
    """Calls the model's ``update`` between iterations: for ramps, averages and other state of its methods."""

    priority = 'HIGH'  # before a checkpoint is saved

    def after_train_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        runner.model.update(runner.iter + 1, runner.max_iters)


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
