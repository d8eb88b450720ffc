"""The training loop."""

import time
from typing import Any

from mmengine.registry import LOOPS
from mmengine.runner import IterBasedTrainLoop

from mmda.engine.hooks import MethodHook
from mmda.engine.updater import Report, Updater
from mmda.structures import Batch


class Iterations:
    """The sampler of a loader whose item i is the batch of iteration i."""

    def __init__(self, stop: int) -> None:
        self.start, self.stop = 0, stop

    def __iter__(self) -> Any:
        return iter(range(self.start, self.stop))

    def __len__(self) -> int:
        return self.stop


@LOOPS.register_module()
class AdaptLoop(IterBasedTrainLoop):
    """Trains a ``Trainable``. Hooks get each iteration's scalars one iteration late, so the GPU never waits.

    Args:
        runner: MMEngine's.
        dataloader: Its sampler is :class:`Iterations`.
        max_iters: The length of the run.
        val_interval: Iterations between scores for the log. They never choose the model: it is the last.
        cuda_graphs: Whether to capture forward and backward passes on a GPU.
    """

    updater: Updater

    def __init__(
        self,
        runner: Any,
        dataloader: Any,
        max_iters: int,
        val_interval: int | None = None,
        cuda_graphs: bool = True,
    ) -> None:
        super().__init__(runner, dataloader, max_iters, val_interval=val_interval or max_iters)
        self.cuda_graphs = cuda_graphs
        self.latest: dict[str, float] = {}
        self.seconds = 0.0  # spent in training, over all resumptions
        self._pending: Report | None = None
        runner.register_hook(MethodHook())

    def start(self) -> None:
        """Get ready for :meth:`run_iter`, once the weights and the optimiser's state are in place."""
        self.updater = Updater(self.runner.model, self.runner.optim_wrapper, self.cuda_graphs)
        self.dataloader.sampler.start = self._iter
        self.runner.model.train()
        self.runner.call_hook('before_train')
        self.runner.call_hook('before_train_epoch')

    def run(self) -> Any:
        self.start()
        began = time.monotonic() - self.seconds
        for batch in self.dataloader:
            if isinstance(batch, Exception):
                raise batch
            self.run_iter(batch)
            self.seconds = time.monotonic() - began
            if self.stop_training:
                break
            if self._iter % self.val_interval == 0 and self._iter < self._max_iters and self.runner.val_loop:
                self.runner.val_loop.run()
                self.runner.model.train()
        self.drain()
        self.runner.call_hook('after_train_epoch')
        self.runner.call_hook('after_train')
        return self.runner.model

    def run_iter(self, data_batch: Batch) -> None:  # type: ignore[override]
        self.runner.call_hook('before_train_iter', batch_idx=self._iter, data_batch=data_batch)
        report = self.updater(data_batch, self._iter)
        outputs = self.drain()
        self._pending = report
        if self._iter + 1 == self._max_iters:
            outputs = self.drain()
        self.runner.call_hook(
            'after_train_iter', batch_idx=self._iter, data_batch=data_batch, outputs=outputs
        )
        self._iter += 1

    def drain(self) -> dict[str, float]:
        """The scalars not yet read, if any. Raises if they show that the run has diverged."""
        report, self._pending = self._pending, None
        if report is None:
            return {}
        self.latest = report.read()
        return self.latest
