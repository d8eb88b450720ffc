"""Training and scoring, from a config or straight from the user's data."""

import json
import os
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import mmda.register  # noqa: F401
from mmda.apis.arguments import Paths, Renames, data_section, data_sets
from mmda.apis.launching import train_on_several
from mmda.apis.recipes import method_config, preset_name
from mmda.apis.reporting import report
from mmda.apis.starting import start_from
from mmda.config import RunConfig, load_config, override
from mmda.errors import InputError, did_you_mean
from mmda.files import PathLike
from mmda.progress import say
from mmda.readers.domains import Data
from mmda.readers.formats import read_unlabelled
from mmda.readers.labelling import read_for
from mmda.readers.spec import parse_specs
from mmda.runner import AdaptRunner
from mmda.runner.parts import training_data
from mmda.runner.plugins import import_plugins
from mmda.runner.resuming import earlier_run, is_finished
from mmda.runner.settings import check_settings

Options = Mapping[str, Any] | None

_LOGGERS = {'tensorboard': 'TensorboardVisBackend', 'wandb': 'WandbVisBackend'}


class Run(NamedTuple):
    """What a finished run left in its folder."""

    model: Path
    config: Path
    metrics: dict[str, Any] | None  # as in metrics.json; None without validation data
    report: Path | None = None  # from adapt alone


def _configure(
    config: PathLike,
    work_dir: PathLike | None,
    data_root: PathLike | None,
    launcher: str,
    options: Options,
    below: str = '',
) -> RunConfig:
    cfg = load_config(config, options)
    name = Path(config).absolute()
    cfg.work_dir = os.fspath(
        work_dir or Path(cfg.get('work_dir') or Path('work_dirs', name.parent.name, name.stem), below)
    )
    cfg.launcher = launcher
    if data_root:
        cfg.data.root = os.path.abspath(data_root)
    return cfg


def _log_to(cfg: RunConfig, services: Sequence[str]) -> None:
    for name in services:
        if name not in _LOGGERS:
            raise InputError(f'Logs cannot go to {name!r}. {did_you_mean(name, _LOGGERS)}')
        if not find_spec(name):
            raise InputError(f'{name} is not installed. Run: pip install {name}')
    if services:
        kinds = 'LocalVisBackend', *(_LOGGERS[name] for name in dict.fromkeys(services))
        cfg.visualizer = {'type': 'Visualizer', 'vis_backends': [{'type': kind} for kind in kinds]}


def _run(cfg: RunConfig, log_to: Sequence[str], auto_scale_lr: bool, processes: int = 1) -> Run:
    _log_to(cfg, log_to)
    if auto_scale_lr:
        override(cfg, 'auto_scale_lr.enable', True)
    check_settings(cfg)
    folder = Path(cfg.work_dir)
    if cfg.get('resume') is True and is_finished(cfg, folder):
        say(f'The run in {folder} is finished.')
    elif processes > 1:
        import_plugins(cfg.get('plugins', ()))
        earlier_run(cfg)  # these would fail once per process
        training_data(cfg, Data(**cfg.data))
        train_on_several(cfg, processes)
    else:
        runner = AdaptRunner.from_cfg(cfg)
        runner.train()
        return Run(folder / 'model.safetensors', folder / 'config.py', runner.metrics)
    metrics = json.loads((folder / 'metrics.json').read_bytes()) if cfg.data.get('val') else None
    return Run(folder / 'model.safetensors', folder / 'config.py', metrics)


def train(
    config: PathLike,
    work_dir: PathLike | None = None,
    *,
    data_root: PathLike | None = None,
    cfg_options: Options = None,
    resume: bool | PathLike = False,
    amp: bool = False,
    launcher: str = 'none',
    auto_scale_lr: bool = False,
    log_to: Sequence[str] = (),
) -> Run:
    """Train as ``config`` says.

    Args:
        config: A file, or the name of a shipped config such as ``uadan/sim10k_to_city``.
        work_dir: By default ``work_dirs/<the config's folder>/<its name>``.
        data_root: Where the config's relative data paths start.
        cfg_options: Values by dotted key, such as ``{'model.methods.uadan.xi': 0.25}``.
        resume: Continue from the folder's newest checkpoint if it has one, or from this file.
        amp: Train in bf16 even where the hardware is not fast at it.
        launcher: ``'pytorch'`` under ``torchrun``.
        auto_scale_lr: Scale the learning rate by the whole batch over the config's ``base_batch_size``.
        log_to: ``'tensorboard'``, ``'wandb'`` or both, besides the run's own log.
    """
    cfg = _configure(config, work_dir, data_root, launcher, cfg_options)
    if resume:
        cfg.resume = resume if resume is True else os.fspath(resume)
    if amp:
        cfg.model.precision = 'bf16'
    return _run(cfg, log_to, auto_scale_lr)


def test(
    config: PathLike,
    checkpoint: PathLike,
    work_dir: PathLike | None = None,
    *,
    data_root: PathLike | None = None,
    cfg_options: Options = None,
    amp: bool = False,
    launcher: str = 'none',
) -> dict[str, Any]:
    """Score a checkpoint or model file on the validation data of ``config``. Returns ``metrics.json``.

    The arguments are those of :func:`train`; the default ``work_dir`` is the ``test`` folder inside its.
    """
    cfg = _configure(config, work_dir, data_root, launcher, cfg_options, below='test')
    if amp:
        cfg.model.test_precision = 'bf16'
    return AdaptRunner.for_testing(cfg, os.fspath(checkpoint)).test()


def adapt(
    source: Paths,
    target: Paths,
    out: PathLike,
    *,
    val: Paths | None = None,
    target_labelled: Paths | None = None,
    task: str = 'detection',
    method: PathLike | None = None,
    preset: str | None = None,
    iters: int | None = None,
    seed: int = 0,
    class_map: Renames = None,
    metric: str | None = None,
    split: PathLike | None = None,
    val_split: PathLike | None = None,
    image_root: PathLike | None = None,
    target_image_root: PathLike | None = None,
    val_image_root: PathLike | None = None,
    pretrained: PathLike | None = None,
    init: Paths | None = None,
    resume: bool = False,
    gpus: int = 1,
    auto_scale_lr: bool = False,
    log_to: Sequence[str] = (),
    cfg_options: Options = None,
) -> Run:
    """Train a model on the labelled ``source`` and adapt it to the unlabelled ``target``.

    Args:
        source: One or more labelled data sets, in any format that mmda reads. They give the classes.
        target: Folders of images, or data sets, whose labels only the method ``oracle`` reads.
        out: The run's folder.
        val: Labelled target data, to score the final model.
        target_labelled: A few labelled target images, which get a batch of their own in each iteration.
        task: ``detection``, ``classification`` or ``segmentation``.
        method: A folder of ``configs/``, a Python file that defines a method, or a config with methods.
            By default ``uadan_teacher`` for detection, and ``mcd`` otherwise.
        preset: ``cpu``, ``c4`` or ``fpn``; by default ``c4`` with a GPU and ``cpu`` without. The other tasks
            have ``cpu`` and ``gpu``.
        iters: The length of the run. Warm-up and rate drops move in proportion.
        seed: Fixes the result on a CPU.
        class_map: Old class name to new name, or to ``None`` to drop its boxes.
        metric: ``coco`` (default), ``voc07`` or ``voc``; for classification ``accuracy`` or ``class_mean``.
        split: The source's split, by name or as an id list.
        val_split: The same for ``val``.
        image_root: Where the image names of the label files start, if they are not found near them.
        target_image_root: The same for ``target`` alone.
        val_image_root: The same for ``val`` alone.
        pretrained: The backbone's weights: a local file, or ``hf://OWNER/REPO``.
        init: A detector to start from: an mmda model, or an MMDetection Faster R-CNN's config and checkpoint.
            It takes the place of the preset's detector. Classes that match by name keep their weights.
        resume: Continue the run in ``out``, if there is one.
        gpus: The number of processes, each with a GPU and a full batch of its own.
        auto_scale_lr: As for :func:`train`.
        log_to: As for :func:`train`.
        cfg_options: Further settings by dotted key.
    """
    data = data_section(
        source, target, val, class_map, split, val_split, image_root, target_image_root, val_image_root
    )
    if gpus < 1:
        raise InputError(f'--gpus is {gpus}; it must be at least 1.')
    method = method or ('uadan_teacher' if task == 'detection' else 'mcd')
    cfg = method_config(method, preset_name(preset, task), iters, pretrained)
    if init:
        if pretrained or task != 'detection':
            raise InputError(
                '--init is for detection, and brings a backbone of its own. Leave out --pretrained.'
            )
        start_from(cfg, init)
    cfg.data.update(data, **({'metric': metric} if metric else {}))
    if target_labelled:
        if task != 'detection':
            raise InputError('--target-labelled is for detection. Add those examples to --source instead.')
        cfg.data.target_labelled = data_sets(target_labelled, target_image_root)
        cfg.model.methods.labelled = {'type': 'TargetLabels'}
    cfg.work_dir, cfg.resume, cfg.randomness.seed = os.fspath(out), bool(resume), seed
    for key, value in (cfg_options or {}).items():
        override(cfg, key, value)
    for spec in parse_specs(cfg.data.target, cfg.data.get('root', ''), 'train'):
        # A wrong path is an error even for a method that never looks at the target.
        read_unlabelled(spec) if task == 'detection' else read_for(task, spec, labelled=False)
    run = _run(cfg, log_to, auto_scale_lr, gpus)
    page = Path(out, 'report.html').absolute()
    is_current = page.exists() and page.stat().st_mtime_ns >= run.model.stat().st_mtime_ns
    return run._replace(report=page if is_current else report(out))
