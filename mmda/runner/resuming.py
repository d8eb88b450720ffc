"""Whether a work folder may be used, and what a resumed run must leave unchanged."""

from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock, Timeout
from mmengine import Config

from mmda.config import flatten, load_config
from mmda.engine.checkpoints import list_checkpoints, newest_checkpoint
from mmda.errors import InputError
from mmda.files import PathLike
from mmda.weights import read_weights

# A resumed run must agree with its checkpoint on these sections, except for the keys that end as below.
_FIXED = ('model', 'data', 'train_dataloader', 'train_cfg', 'optim_wrapper', 'param_scheduler', 'randomness')
_FREE = ('data.root', 'num_workers', 'cache_gb', 'val_interval', 'cuda_graphs')


def saved_weights(folder: PathLike) -> list[Path]:
    """The files in ``folder`` that a new run would overwrite."""
    return [*list_checkpoints(folder), *Path(folder).glob('model.safetensors')]


def is_finished(cfg: Config, folder: PathLike) -> bool:
    """Whether ``folder`` holds the whole result of this very run. Raises if it holds that of another."""
    results = 'config.py', 'model.safetensors', 'cost.json', *['metrics.json'] * bool(cfg.data.get('val'))
    if not all(Path(folder, name).exists() for name in results):
        return False
    check_same_run(cfg, folder)
    return True


def check_same_run(cfg: Config, folder: PathLike) -> None:
    """Raise on the first setting in which ``cfg`` differs from the run in ``folder``."""
    before, now = (fixed_settings(own, 1) for own in (load_config(Path(folder, 'config.py')), cfg))
    if cfg.randomness.seed is None:
        now['randomness.seed'] = before['randomness.seed']
    check_unchanged(before, now, folder)


def claim(folder: PathLike, seen: list[Path]) -> BaseFileLock:
    """Lock ``folder``, whose :func:`saved_weights` were ``seen``. The lock ends with its process."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    lock, busy = (
        FileLock(Path(folder, '.lock')),
        InputError(f'Another run is using {folder}. Wait for it to end, or choose another folder.'),
    )
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise busy from None
    if saved_weights(folder) != seen:
        lock.release()
        raise busy
    for unfinished in Path(folder).glob('.*.part'):  # of a run that was killed while it saved
        unfinished.unlink()
    return lock


def earlier_run(cfg: Config) -> dict[str, Any] | None:
    """The checkpoint to resume from, if any. Raises rather than let a run be overwritten."""
    resume, folder = cfg.get('resume'), Path(cfg.work_dir)
    if isinstance(resume, str):
        checkpoint: dict[str, Any] | None = read_weights(resume)
        is_own = Path(resume).resolve().parent == folder.resolve()
    else:
        checkpoint = newest_checkpoint(folder) if resume else None
        is_own = checkpoint is not None
    if saved_weights(folder) and not is_own:
        advice = 'Choose' if resume else 'Pass --resume to continue it, or choose'
        raise InputError(f'{folder} already holds a run. {advice} another folder.')
    if checkpoint is not None and 'settings' not in checkpoint['meta']:
        raise InputError(f'{resume} is not a training checkpoint. To start from its weights, set load_from.')
    return checkpoint


def fixed_settings(cfg: Config, ranks: int) -> dict[str, str]:
    """The settings that a resumed run must share with its checkpoint, by dotted key."""
    sections = {key: cfg.to_dict().get(key) for key in _FIXED} | {'processes': ranks}
    if cfg.get('load_classes'):
        sections['load_from'] = cfg.load_from
    if cfg.get('auto_scale_lr', {}).get('enable'):
        sections['auto_scale_lr'] = cfg.auto_scale_lr.to_dict()
    return {key: value for key, value in flatten(sections) if not key.endswith(_FREE)}


def check_unchanged(before: dict[str, str], now: dict[str, str], folder: PathLike) -> None:
    """Raise on the first setting that differs."""
    for key in sorted(before.keys() | now.keys()):
        old, new = (settings.get(key, 'not set') for settings in (before, now))
        if old != new:
            raise InputError(
                f'Cannot resume {folder}: {key} was {old} and is now {new}. '
                'Change it back, or choose another folder.'
            )
