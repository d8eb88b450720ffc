"""Several methods over several seeds, at equal budget."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mmda.analysis import plots, tables
from mmda.analysis.summary import Summary, summarise
from mmda.apis.arguments import Paths, data_section
from mmda.apis.launching import train_each
from mmda.apis.recipes import benchmark_name, method_config, preset_name, shipped_methods
from mmda.config import RunConfig, override
from mmda.errors import InputError
from mmda.files import PathLike, write_text
from mmda.progress import say
from mmda.readers.domains import Data
from mmda.readers.formats import read_labelled
from mmda.readers.labelling import read_for
from mmda.runner.parts import load_usable
from mmda.runner.resuming import check_same_run, saved_weights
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
        if data.task == 'detection':
            return all(len(read_labelled(spec).labels) for spec in data.specs('target'))
        return all(
            len(read_for(data.task, spec, labelled=True).meanings) > 1 for spec in data.specs('target')
        )
    except InputError as error:
        say(f'There is no oracle, since the target has no usable labels: {error}')
        return False


def _prepare(cfg: RunConfig, folder: Path) -> None:
    """Write a run's config, unless its folder holds that very run."""
    if saved_weights(folder):
        check_same_run(cfg, folder)
    if not (folder / 'metrics.json').exists():
        write_text(folder / 'config.py', cfg.pretty_text)


def compare(
    out: PathLike,
    *,
    benchmark: str | None = None,
    data_root: PathLike | None = None,
    source: Paths | None = None,
    target: Paths | None = None,
    val: Paths | None = None,
    task: str = 'detection',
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
        benchmark: Such as ``city_to_foggy``, ``city_to_foggy_fpn`` or ``mnist_to_usps``.
        data_root: Where the benchmark's data is.
        methods: Each as ``method`` for :func:`mmda.adapt`; by default all that mmda ships.
        seeds: At least two, for a spread.
        jobs: Runs at a time; by default one per GPU, or one.
        **reading: ``class_map``, splits and image roots. These and the rest are as for :func:`mmda.adapt`.
    """
    if benchmark and not (source or target or val or preset or reading or task != 'detection'):
        base, data = benchmark_name(benchmark), {'root': os.path.abspath(data_root or 'data')}
    elif source and target and val and not (benchmark or data_root):
        base, data = preset_name(preset, task), data_section(source, target, val, **reading)
    else:
        raise InputError(
            'Give either a benchmark (with --data-root), or all of --source, --target and --val.'
        )
    if jobs is not None and jobs < 1:
        raise InputError(f'--jobs is {jobs}; it must be at least 1.')

    configs: dict[str, RunConfig] = {}
    asked = [method for method in methods or shipped_methods(base) if method != 'oracle']
    for method in dict.fromkeys(['source_only', *asked, 'oracle']):
        cfg, name = method_config(method, base, iters, pretrained), Path(method).stem
        cfg.data.update(data, **({'metric': metric} if metric else {}))
        if name in configs:
            raise InputError(f'Two of the methods would be called {name}. Rename the file.')
        if name in ('source_only', 'oracle') or cfg.model != configs['source_only'].model:
            configs[name] = cfg
    _apply_options(configs, cfg_options or {})
    check_settings(configs['source_only'])
    domains = load_usable(shared := Data(**configs['source_only'].data), {'source', 'val'}, {'target'})
    say('\n'.join(domains.summary()))
    if not _has_target_labels(shared):
        configs = {name: cfg for name, cfg in configs.items() if name not in ('oracle', 'strong_oracle')}

    out = Path(out).absolute()
    folders = {name: [out / name / f'seed_{seed}' for seed in dict.fromkeys(seeds)] for name in configs}
    for name, cfg in configs.items():
        for seed, folder in zip(dict.fromkeys(seeds), folders[name], strict=True):
            cfg.randomness.seed = seed
            check_settings(cfg)
            _prepare(cfg, folder)
    by_seed = [folder for each in zip(*folders.values(), strict=True) for folder in each]
    train_each([folder for folder in by_seed if not (folder / 'metrics.json').exists()], jobs)

    summary = summarise(folders, 'AP50' if shared.task == 'detection' else shared.metric)
    for suffix, render in (('md', tables.markdown), ('csv', tables.as_csv), ('tex', tables.latex)):
        write_text(out / f'results.{suffix}', render(summary))
    plots.comparison(out / 'results.png', summary)
    return Comparison(summary, out)
