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


def shipped_methods() -> list[str]:
    """The folders of ``configs/``."""
    return sorted(file.parent.name for file in shipped_configs().glob('[!_]*/preset_cpu.py'))


def _base_name(name: str, prefix: str, pattern: str, what: str) -> str:
    known = [file.stem.removeprefix(prefix) for file in (shipped_configs() / 'source_only').glob(pattern)]
    if name not in known:
        raise InputError(f'There is no {what} {name!r}. {did_you_mean(name, known)}')
    return prefix + name


def preset_name(preset: str | None) -> str:
    """The name of a preset's configs; by default of the one that suits the device."""
    return _base_name(
        preset or ('c4' if torch.cuda.is_available() else 'cpu'), 'preset_', 'preset_*.py', 'preset'
    )


def benchmark_name(benchmark: str) -> str:
    """The name of a benchmark's configs."""
    return _base_name(benchmark, '', '*_to_*.py', 'benchmark')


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
    cfg.model.backbone.frozen_stages = other.model.backbone.frozen_stages
    if 'plugins' in other:
        import_plugins(other.plugins)
        cfg.plugins = other.plugins


def method_config(method: PathLike, base: str, iters: int | None, pretrained: PathLike | None) -> RunConfig:
    """The config ``base`` with a shipped method, or with the methods of a file.

    A file changes only the methods and the frozen stages, so that the detector and the budget stay equal.
    """
    from_file = Path(method).suffix == '.py'
    if not from_file and method not in shipped_methods():
        raise InputError(f'There is no method {method!r}. {did_you_mean(str(method), shipped_methods())}')
    cfg = load_config(shipped_configs() / ('source_only' if from_file else method) / f'{base}.py')
    if from_file:
        _take_methods(cfg, method)
    if iters is not None:
        set_length(cfg, iters)
    if pretrained:
        cfg.model.backbone.init_cfg.checkpoint = (
            os.path.abspath(pretrained) if os.path.exists(pretrained) else str(pretrained)
        )
    return cfg
