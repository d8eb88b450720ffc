"""Training checkpoints: written whole, pruned only afterwards, and holding nothing but data."""

import io
import re
import time
from pathlib import Path
from typing import Any

import torch
from mmengine.dist import broadcast_object_list, is_main_process
from mmengine.hooks import Hook
from mmengine.registry import HOOKS

from mmda.errors import InputError
from mmda.files import PathLike, written_whole
from mmda.progress import say
from mmda.weights import FORMAT_VERSION, load_strictly, read_weights

_CLOCK_INTERVAL = 20  # iterations between looks at the clock, where ranks must agree on it


def list_checkpoints(work_dir: PathLike) -> list[Path]:
    """The ``iter_N.pth`` files of a run, newest first."""
    files = [path for path in Path(work_dir).glob('iter_*.pth') if re.fullmatch(r'iter_\d+', path.stem)]
    return sorted(files, key=lambda path: int(path.stem[5:]), reverse=True)


def newest_checkpoint(work_dir: PathLike) -> dict[str, Any] | None:
    """The contents of the newest checkpoint that can be read, or None if the run has saved none."""
    files = list_checkpoints(work_dir)
    for file in files:
        try:
            return read_weights(file)
        except InputError as error:
            if file == files[-1]:
                raise
            say(f'{error} Trying an older checkpoint.')
    return None


def restore(runner: Any, checkpoint: dict[str, Any]) -> None:
    """Put a run back where ``checkpoint`` left it."""
    load_strictly(runner.model, checkpoint['state_dict'], 'The checkpoint')
    runner.optim_wrapper.load_state_dict(checkpoint['optimizer'])
    for scheduler, state in zip(runner.param_schedulers or (), checkpoint['param_schedulers'], strict=True):
        scheduler.load_state_dict(state)
    runner.train_loop._iter = checkpoint['meta']['iter']
    runner.train_loop.seconds = checkpoint.get('seconds', 0.0)


@HOOKS.register_module()
class SafeCheckpointHook(Hook):
    """Saves every ``interval`` iterations and ``minutes``, and before a validation, a stop or the end."""

    priority = 'VERY_LOW'

    def __init__(self, interval: int = 5000, minutes: float = 10, max_keep_ckpts: int = 2) -> None:
        self.interval, self.seconds, self.keep = interval, minutes * 60, max_keep_ckpts

    def before_train(self, runner: Any) -> None:
        self._saved_at = time.monotonic()

    def after_train_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        loop = runner.train_loop
        intervals = self.interval, loop.val_interval  # a stop has to wait while validation runs
        last = self.is_last_train_iter(runner) or loop.stopping
        due = [last or any(self.every_n_train_iters(runner, interval) for interval in intervals)]
        if not runner.distributed or self.every_n_train_iters(runner, _CLOCK_INTERVAL):
            due[0] |= time.monotonic() - self._saved_at > self.seconds
            broadcast_object_list(due)
        if due[0]:
            self._save(runner, runner.iter + 1)
            self._saved_at = time.monotonic()

    def _save(self, runner: Any, done: int) -> None:
        runner.train_loop.drain()
        if not is_main_process():
            return
        checkpoint = {
            'meta': {'format_version': FORMAT_VERSION, 'iter': done, **runner.checkpoint_meta},
            'state_dict': runner.model.state_dict(),
            'optimizer': runner.optim_wrapper.state_dict(),
            'param_schedulers': [scheduler.state_dict() for scheduler in runner.param_schedulers or ()],
            'seconds': runner.train_loop.seconds,
        }
        path = Path(runner.work_dir, f'iter_{done}.pth')
        torch.save(checkpoint, content := io.BytesIO())  # torch's own writer hides that a disk is full
        with written_whole(path) as temporary:
            temporary.write_bytes(content.getbuffer())
        files = list_checkpoints(runner.work_dir)
        for old in files[files.index(path) + self.keep :] if self.keep > 0 else ():
            old.unlink()
