"""The config for a method on a preset or a benchmark."""

import os
import re
from pathlib import Path

import torch

import mmda.register  # noqa: F401
from mmda.config import RunConfig, load_config, set_length, shipped_configs
from mmda.errors import InputError, did_you_mean
from mmda.files import PathLike, read_text
from mmda.runner.plugins import import_plugins

_TASKS = 'detection', 'classification', 'segmentation'


def shipped_methods(base: str = 'preset_cpu') -> list[str]:
    """The folders of ``configs/`` that have a config for that preset or benchmark."""
    return sorted(file.parent.name for file in shipped_configs().glob(f'[!_]*/{base}.py'))


def _bases() -> list[str]:
    return [file.stem for file in (shipped_configs() / 'source_only').glob('*.py')]


def preset_name(preset: str | None, task: str = 'detection') -> str:
    """The name of a preset's configs; by default of the one that suits the device."""
    if task not in _TASKS:
        raise InputError(f'There is no task {task!r}. {did_you_mean(task, _TASKS)}')
    prefix, with_gpu = ('preset_', 'c4') if task == 'detection' else (f'preset_{task}_', 'gpu')
    preset = preset or (with_gpu if torch.cuda.is_available() else 'cpu')
    known = [match[1] for base in _bases() if (match := re.fullmatch(f'{prefix}([^_]+)', base))]
    if preset not in known:
        raise InputError(f'There is no preset {preset!r} for {task}. {did_you_mean(preset, known)}')
    return prefix + preset


def benchmark_name(benchmark: str) -> str:
    """The name of a benchmark's configs."""
    known = [base for base in _bases() if not base.startswith('preset_')]
    if benchmark not in known:
        raise InputError(f'There is no benchmark {benchmark!r}. {did_you_mean(benchmark, known)}')
    return benchmark


def _take_methods(cfg: RunConfig, file: PathLike) -> None:
    """Add the methods that a Python file defines, or replace those of ``cfg`` by a config file's."""
    if re.search(r'^class ', read_text(file), re.M):
        cfg.plugins = [os.path.abspath(file)]
        if not (names := import_plugins(cfg.plugins)):
            raise InputError(f'{file} registers no method. Put @MODELS.register_module() above its class.')
        cfg.model.methods.update({name.lower(): {'type': name} for name in names})
        return
    other = load_config(file)
    set_length(other, cfg.train_cfg.max_iters)
    cfg.model.methods = {name: method for name, method in other.model.methods.items() if method}
    if 'frozen_stages' in cfg.model.backbone and 'frozen_stages' in other.model.backbone:
        cfg.model.backbone.frozen_stages = other.model.backbone.frozen_stages
    if 'plugins' in other:
        import_plugins(other.plugins)
        cfg.plugins = other.plugins


def method_config(method: PathLike, base: str, iters: int | None, pretrained: PathLike | None) -> RunConfig:
    """The config ``base`` with a shipped method, or with the methods of a file.

    A file changes only the methods and the frozen stages, so that the detector and the budget stay equal.
    """
    from_file = Path(method).suffix == '.py'
    if not from_file and method not in (known := shipped_methods(base)):
        raise InputError(f'There is no method {method!r} for {base}. {did_you_mean(str(method), known)}')
    cfg = load_config(shipped_configs() / ('source_only' if from_file else method) / f'{base}.py')
    if from_file:
        _take_methods(cfg, method)
    if iters is not None:
        set_length(cfg, iters)
    if pretrained:
        if not cfg.model.backbone.get('init_cfg'):
            raise InputError(f'{base} has no pretrained backbone. Leave out --pretrained.')
        cfg.model.backbone.init_cfg.checkpoint = (
            os.path.abspath(pretrained) if os.path.exists(pretrained) else str(pretrained)
        )
    return cfg
