"""Several methods over several seeds, at equal budget."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple

import torch

from mmda.analysis import plots, tables
from mmda.analysis.summary import Summary, summarise
from mmda.apis.arguments import Paths, data_section
from mmda.apis.recipes import benchmark_name, method_config, preset_name, shipped_methods
from mmda.config import RunConfig, load_config, override
from mmda.errors import InputError
from mmda.files import PathLike, write_text
from mmda.progress import say, track
from mmda.readers.domains import Data, load_domains
from mmda.readers.formats import read_labelled
from mmda.runner.resuming import check_unchanged, fixed_settings, holds_run
from mmda.runner.settings import check_settings


class Comparison(NamedTuple):
    """The result of :func:`compare`."""

    summary: Summary
    folder: Path  # holds results.md, .csv, .tex and .png


def _apply_options(configs: Mapping[str, RunConfig], options: Mapping[str, Any]) -> None:
    """To every config, except that an option of one method goes only to the configs that have it."""
    for key, value in options.items():
        method = key.split('.')[2] if key.startswith('model.methods.') else None
        for cfg in [cfg for cfg in configs.values() if method in cfg.model.methods] or configs.values():
            override(cfg, key, value)


def _has_target_labels(data: Data) -> bool:
    try:
        return all(len(read_labelled(spec).labels) for spec in data.specs('target'))
    except InputError as error:
        say(f'There is no oracle, since the target has no usable labels: {error}')
        return False


def _prepare(cfg: RunConfig, folder: Path) -> None:
    """Write a run's config, unless its folder holds that very run."""
    if holds_run(folder):
        check_unchanged(fixed_settings(load_config(folder / 'config.py'), 1), fixed_settings(cfg, 1), folder)
    if not (folder / 'metrics.json').exists():
        write_text(folder / 'config.py', cfg.pretty_text)


def _train_all(folders: Sequence[Path], jobs: int | None) -> None:
    """Each in a process of its own, so that a crash costs one run and memory is measured apart."""
    visible = os.environ.get('CUDA_VISIBLE_DEVICES')
    gpus = (visible.split(',') if visible else list(map(str, range(64))))[: torch.cuda.device_count()]
    jobs = jobs or len(gpus) or 1
    free: SimpleQueue[dict[str, str]] = SimpleQueue()
    for slot in range(jobs):
        threads = {'OMP_NUM_THREADS': str(max(1, torch.get_num_threads() // jobs))}
        free.put(threads | ({'CUDA_VISIBLE_DEVICES': gpus[slot % len(gpus)]} if gpus else {}))

    def train(folder: Path) -> None:
        slot, output = free.get(), folder / 'output.txt'
        command = (
            sys.executable,
            '-m',
            'mmda',
            'train',
            str(folder / 'config.py'),
            '--work-dir',
            str(folder),
            '--resume',
        )
        try:
            with output.open('wb') as file:
                status = subprocess.run(command, stdout=file, stderr=file, env=os.environ | slot).returncode
        finally:
            free.put(slot)
        if status:
            last = output.read_text(errors='replace').strip().rpartition('\n')[2]
            say(f'Failed with status {status}, see {output}: {last}')

    pool = ThreadPoolExecutor(jobs)
    try:
        for done in track(
            as_completed([pool.submit(train, folder) for folder in folders]), 'Runs', len(folders)
        ):
            done.result()
    finally:
        pool.shutdown(cancel_futures=True)


def compare(
    out: PathLike,
    *,
    benchmark: str | None = None,
    data_root: PathLike | None = None,
    source: Paths | None = None,
    target: Paths | None = None,
    val: Paths | None = None,
    preset: str | None = None,
    methods: Sequence[PathLike] | None = None,
    seeds: Sequence[int] = (0, 1, 2),
    iters: int | None = None,
    jobs: int | None = None,
    metric: str | None = None,
    pretrained: PathLike | None = None,
    cfg_options: Mapping[str, Any] | None = None,
    **reading: Any,
) -> Comparison:
    """Train each method at each seed into ``out/<method>/seed_<K>``, and write ``out/results.*``.

    Finished runs are skipped and broken ones resumed. Source-only is always run, and so is the oracle if
    the target has labels. Give either a ``benchmark`` or ``source``, ``target`` and ``val``.

    Args:
        out: The comparison's folder.
        benchmark: Such as ``city_to_foggy`` or ``city_to_foggy_fpn``.
        data_root: Where the benchmark's data is.
        methods: Each as ``method`` for :func:`mmda.adapt`; by default all that mmda ships.
        seeds: At least two, for a spread.
        jobs: Runs at a time; by default one per GPU, or one.
        **reading: ``class_map``, splits and image roots. These and the rest are as for :func:`mmda.adapt`.
    """
    if benchmark and not (source or target or val or preset or reading):
        base, data = benchmark_name(benchmark), {'root': os.path.abspath(data_root or 'data')}
    elif source and target and val and not (benchmark or data_root):
        base, data = preset_name(preset), data_section(source, target, val, **reading)
    else:
        raise InputError(
            'Give either a benchmark (with --data-root), or all of --source, --target and --val.'
        )
    if jobs is not None and jobs < 1:
        raise InputError(f'--jobs is {jobs}; it must be at least 1.')

    configs: dict[str, RunConfig] = {}
    asked = [method for method in methods or shipped_methods() if method != 'oracle']
    for method in dict.fromkeys(['source_only', *asked, 'oracle']):
        cfg, name = method_config(method, base, iters, pretrained), Path(method).stem
        cfg.data.update(data, **({'metric': metric} if metric else {}))
        if name in configs:
            raise InputError(f'Two of the methods would be called {name}. Rename the file.')
        if name in ('source_only', 'oracle') or cfg.model != configs['source_only'].model:
            configs[name] = cfg
    _apply_options(configs, cfg_options or {})
    check_settings(configs['source_only'])
    domains = load_domains(shared := Data(**configs['source_only'].data), {'source', 'val'}, {'target'})
    domains.require_usable()
    say('\n'.join(domains.summary()))
    if not _has_target_labels(shared):
        del configs['oracle']

    out = Path(out).absolute()
    folders = {name: [out / name / f'seed_{seed}' for seed in dict.fromkeys(seeds)] for name in configs}
    for name, cfg in configs.items():
        for seed, folder in zip(dict.fromkeys(seeds), folders[name], strict=True):
            cfg.randomness.seed = seed
            check_settings(cfg)
            _prepare(cfg, folder)
    by_seed = [folder for each in zip(*folders.values(), strict=True) for folder in each]
    _train_all([folder for folder in by_seed if not (folder / 'metrics.json').exists()], jobs)

    summary = summarise(folders)
    for suffix, render in (('md', tables.markdown), ('csv', tables.as_csv), ('tex', tables.latex)):
        write_text(out / f'results.{suffix}', render(summary))
    plots.comparison(out / 'results.png', summary)
    return Comparison(summary, out)
