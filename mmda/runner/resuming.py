"""Whether a work folder may be used, and what a resumed run must leave unchanged."""

from pathlib import Path
from typing import Any

from mmengine import Config

from mmda.config import flatten
from mmda.engine.checkpoints import list_checkpoints, newest_checkpoint
from mmda.errors import InputError
from mmda.files import PathLike
from mmda.weights import read_weights

# A resumed run must agree with its checkpoint on these sections, except for the keys that end as below.
_FIXED = ('model', 'data', 'train_dataloader', 'train_cfg', 'optim_wrapper', 'param_scheduler', 'randomness')
_FREE = ('data.root', 'num_workers', 'val_interval', 'cuda_graphs')


def holds_run(folder: PathLike) -> bool:
    """Whether ``folder`` has weights that a new run would overwrite."""
    return bool(list_checkpoints(folder)) or Path(folder, 'model.safetensors').exists()


def earlier_run(cfg: Config) -> dict[str, Any] | None:
    """The checkpoint to resume from, if any. Raises rather than let a run be overwritten."""
    resume, folder = cfg.get('resume'), Path(cfg.work_dir)
    if isinstance(resume, str):
        checkpoint: dict[str, Any] | None = read_weights(resume)
        is_own = Path(resume).resolve().parent == folder.resolve()
    else:
        checkpoint = newest_checkpoint(folder) if resume else None
        is_own = checkpoint is not None
    if holds_run(folder) and not is_own:
        advice = 'Choose' if resume else 'Pass --resume to continue it, or choose'
        raise InputError(f'{folder} already holds a run. {advice} another folder.')
    if checkpoint is not None and 'settings' not in checkpoint['meta']:
        raise InputError(f'{resume} is not a training checkpoint. To start from its weights, set load_from.')
    return checkpoint


def fixed_settings(cfg: Config, ranks: int) -> dict[str, str]:
    """The settings that a resumed run must share with its checkpoint, by dotted key."""
    sections = {key: cfg.to_dict().get(key) for key in _FIXED} | {'processes': ranks}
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
