"""Training and scoring, from a config or straight from the user's data."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import mmda.register  # noqa: F401
from mmda.apis.arguments import Paths, Renames, data_section
from mmda.apis.recipes import method_config, preset_name
from mmda.config import RunConfig, load_config, override
from mmda.files import PathLike
from mmda.readers.formats import read_unlabelled
from mmda.readers.spec import parse_specs
from mmda.runner import AdaptRunner

Options = Mapping[str, Any] | None


class Run(NamedTuple):
    """What a finished run left in its folder."""

    model: Path
    config: Path
    metrics: dict[str, Any] | None  # as in metrics.json; None without validation data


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


def _run(cfg: RunConfig) -> Run:
    runner = AdaptRunner.from_cfg(cfg)
    runner.train()
    return Run(Path(cfg.work_dir, 'model.safetensors'), Path(cfg.work_dir, 'config.py'), runner.metrics)


def train(
    config: PathLike,
    work_dir: PathLike | None = None,
    *,
    data_root: PathLike | None = None,
    cfg_options: Options = None,
    resume: bool | PathLike = False,
    amp: bool = False,
    launcher: str = 'none',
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
    """
    cfg = _configure(config, work_dir, data_root, launcher, cfg_options)
    if resume:
        cfg.resume = resume if resume is True else os.fspath(resume)
    if amp:
        cfg.model.precision = 'bf16'
    return _run(cfg)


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
    method: PathLike = 'uadan',
    preset: str | None = None,
    iters: int | None = None,
    seed: int = 0,
    class_map: Renames = None,
    metric: str = 'coco',
    split: PathLike | None = None,
    val_split: PathLike | None = None,
    image_root: PathLike | None = None,
    target_image_root: PathLike | None = None,
    val_image_root: PathLike | None = None,
    pretrained: PathLike | None = None,
    resume: bool = False,
    cfg_options: Options = None,
) -> Run:
    """Train a detector on the labelled ``source`` and adapt it to the unlabelled ``target``.

    Args:
        source: One or more labelled data sets, in any format that mmda reads. They give the classes.
        target: Folders of images, or data sets, whose labels only the method ``oracle`` reads.
        out: The run's folder.
        val: Labelled target data, to score the final model.
        method: A folder of ``configs/``, a Python file that defines a method, or a config with methods.
        preset: ``cpu``, ``c4`` or ``fpn``; by default ``c4`` with a GPU and ``cpu`` without.
        iters: The length of the run. Warm-up and rate drops move in proportion.
        seed: Fixes the result on a CPU.
        class_map: Old class name to new name, or to ``None`` to drop its boxes.
        metric: ``coco``, ``voc07`` or ``voc``.
        split: The source's split, by name or as an id list.
        val_split: The same for ``val``.
        image_root: Where the image names of the label files start, if they are not found near them.
        target_image_root: The same for ``target`` alone.
        val_image_root: The same for ``val`` alone.
        pretrained: The backbone's weights: a local file, or ``hf://OWNER/REPO``.
        resume: Continue the run in ``out``, if there is one.
        cfg_options: Further settings by dotted key.
    """
    data = data_section(
        source, target, val, class_map, split, val_split, image_root, target_image_root, val_image_root
    )
    cfg = method_config(method, preset_name(preset), iters, pretrained)
    cfg.data.update(data, metric=metric)
    cfg.work_dir, cfg.resume, cfg.randomness.seed = os.fspath(out), resume, seed
    for key, value in (cfg_options or {}).items():
        override(cfg, key, value)
    for spec in parse_specs(cfg.data.target, cfg.data.get('root', ''), 'train'):
        read_unlabelled(spec)  # a wrong path is an error even for a method that never looks at the target
    return _run(cfg)
