"""The training loop."""

import signal
import time
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import torch
from mmengine.dist import barrier
from mmengine.registry import LOOPS
from mmengine.runner import IterBasedTrainLoop

from mmda.engine.hooks import MethodHook, UpkeepHook
from mmda.engine.updater import Report, Updater
from mmda.errors import MmdaError
from mmda.progress import say
from mmda.signals import leave, on_stop
from mmda.structures import Batch


class Iterations:
    """The sampler of a loader whose item i holds the batches of iteration i."""

    def __init__(self, stop: int) -> None:
        self.start, self.stop = 0, stop

    def __iter__(self) -> Any:
        return iter(range(self.start, self.stop))

    def __len__(self) -> int:
        return self.stop


def _out_of_memory(cfg: Any) -> MmdaError:
    size, counts = cfg.train_dataloader.batch_size, cfg.optim_wrapper.get('accumulative_counts', 1)
    if size > 1:
        part = max(divisor for divisor in range(1, size) if size % divisor == 0)
        return MmdaError(
            'The GPU ran out of memory. Close other programs on it, or take the same batch in parts, with '
            f'--cfg-options train_dataloader.batch_size={part} '
            f'optim_wrapper.accumulative_counts={counts * size // part}'
        )
    scale = ','.join(str(side * 7 // 10) for side in cfg.data.scale)
    return MmdaError(
        'The GPU ran out of memory. Close other programs on it, or halve the pixels of an image, with '
        f'--cfg-options data.scale={scale}'
    )


@LOOPS.register_module()
class AdaptLoop(IterBasedTrainLoop):
    """Trains a ``Trainable``. Hooks get each iteration's scalars one iteration late, so the GPU never waits.

    SIGTERM and Ctrl-C end the run after an iteration, with a checkpoint. A second Ctrl-C ends it at once.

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
        self.stopping = False  # whether all ranks know that this iteration is the last before a stop
        self._signal = 0
        self._pending: Report | None = None
        self._stop_agreed = False
        runner.register_hook(MethodHook())
        runner.register_hook(UpkeepHook(), 'LOW')

    def start(self) -> None:
        """Get ready for :meth:`run_iter`, once the weights and the optimiser's state are in place."""
        self.runner.model.train()
        self.updater = Updater(self.runner.model, self.runner.optim_wrapper, self.cuda_graphs)
        self.dataloader.sampler.start = self._iter
        self.runner.call_hook('before_train')
        self.runner.call_hook('before_train_epoch')

    def run(self) -> Any:
        self.start()
        try:
            with on_stop(self._note_signal):
                self._run_iterations()
        except torch.OutOfMemoryError as error:
            raise _out_of_memory(self.runner.cfg) from error
        self.runner.call_hook('after_train_epoch')
        self.runner.call_hook('after_train')
        if self.stopping or self._signal:
            say(f'Stopped after iteration {self._iter}. The same command with --resume continues from there.')
            leave(self._signal or signal.SIGTERM)
        return self.runner.model

    def _note_signal(self, number: int) -> None:
        if number == self._signal == signal.SIGINT:
            leave(number)
        self._signal = number

    def _run_iterations(self) -> None:
        began = time.monotonic() - self.seconds
        with closing(iter(self.dataloader)) as items:
            for batches in items:
                self.run_iter(batches)
                self.seconds = time.monotonic() - began
                if self.stop_training or self.stopping:
                    break
                due = self._iter % self.val_interval == 0 and self._iter < self._max_iters
                if due and self.runner.val_loop:
                    self.runner.val_loop.run()
                    self.runner.model.train()
        self.drain()
        barrier()  # until the checkpoint is safe

    def run_iter(self, data_batch: Sequence[Batch]) -> None:  # type: ignore[override]
        self.runner.call_hook('before_train_iter', batch_idx=self._iter, data_batch=data_batch)
        if self._signal:
            self.updater.stop.fill_(1)
        report = self.updater(data_batch, self._iter)
        outputs = self.drain()
        self._pending = report
        if self._iter + 1 == self._max_iters:
            outputs = self.drain()
        self.stopping = self._stop_agreed if self.runner.distributed else bool(self._signal)
        self.runner.call_hook(
            'after_train_iter', batch_idx=self._iter, data_batch=data_batch, outputs=outputs
        )
        self._iter += 1

    def drain(self) -> dict[str, float]:
        """The scalars not yet read, if any. Raises if they show that the run has diverged."""
        report, self._pending = self._pending, None
        if report is None:
            return {}
        self.latest, self._stop_agreed = report.read()
        return self.latest
