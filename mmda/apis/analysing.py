"""The papers' figures, for any finished runs."""

import json
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.manifold import TSNE

import mmda.register  # noqa: F401
from mmda.analysis import plots, probes
from mmda.analysis.curves import Curve, read_log, summed
from mmda.apis.arguments import Paths, data_sets
from mmda.config import RunConfig, load_config
from mmda.datasets.examples import Inputs
from mmda.drawing import draw_boxes, name_once, save_jpeg, sheet
from mmda.errors import InputError
from mmda.evaluation.signs import CONFIDENT
from mmda.evaluation.voc import hits_and_false_alarms
from mmda.files import PathLike, write_json
from mmda.hardware import default_device
from mmda.images import open_image
from mmda.models.model_file import load_model
from mmda.readers.domains import Data, load_domains
from mmda.readers.labelling import load_examples
from mmda.readers.predictions import read_predictions
from mmda.records import Detections, ImageSet, Kind
from mmda.runner.plugins import import_plugins
from mmda.weights import read_weights

_SHOWN, _SIDE = 4, 400


class Analysis(NamedTuple):
    """The result of :func:`analyze`."""

    figures: list[Path]
    numbers: dict[str, dict[str, float]]  # by run, as in analysis.json


def _find_runs(runs: Paths) -> dict[str, Path]:
    """Folders by short name. A comparison's folder stands for each of its methods at its first seed."""
    folders = []
    for given in (Path(spec['path']) for spec in data_sets(runs)):
        runs_below = [file.parent for file in sorted(given.glob('*/seed_*/metrics.json'))]
        first_seed = min((folder.name for folder in runs_below), default='')
        found = [folder for folder in runs_below if folder.name == first_seed]
        found = [given] if (given / 'metrics.json').exists() else found
        if not found or not all((folder / 'model.safetensors').exists() for folder in found):
            raise InputError(f'{given} holds no finished run with validation data. Train with --val first.')
        folders += found
    labels = [folder.parent if folder.name.startswith('seed_') else folder for folder in folders]
    labels = labels if len(set(labels)) == len(labels) else folders
    start = os.path.commonpath([label.parent for label in labels])
    return {os.path.relpath(label, start): folder for label, folder in zip(labels, folders, strict=True)}


def _curves(folder: Path) -> tuple[Curve, Curve]:
    """The detection loss in training and in validation."""
    log = read_log(folder)
    return summed(log, lambda key: key.startswith('det.loss')), log.get('val_loss', {})


def _analyze_labellers(folders: dict[str, Path], data: Data, out: Path) -> Analysis:
    keys, figures = (data.metric, 'classifier_1', 'classifier_2', 'discrepancy'), [out / 'discrepancy.png']
    final = {name: json.loads((folder / 'metrics.json').read_bytes()) for name, folder in folders.items()}
    curves = {
        name: {
            key: read_log(folder).get(key, {}) | {final[name]['iterations']: final[name][key]} for key in keys
        }
        for name, folder in folders.items()
    }
    plots.discrepancy(figures[0], data.metric, curves)
    if data.task == 'points':
        sets = load_examples(data, {'source'}, {'target'}).sets
        source, target = (Inputs(own, data.scale, None).take(np.arange(len(own))) for own in sets.values())
        reach = 1.15 * np.abs(np.concatenate([source, target])).max()
        grid = np.stack(np.meshgrid(*[np.linspace(-reach, reach, 300, dtype=np.float32)] * 2), -1)
        answers = {
            f'{name}: {final[name][data.metric]:.1f}%': probes.answers(
                load_model(folder / 'model.safetensors'), grid
            )
            for name, folder in folders.items()
        }
        figures.append(out / 'boundaries.png')
        plots.boundaries(figures[1], grid, answers, source, np.asarray(sets['source'].values), target)
    numbers = {name: {key: own[key] for key in keys} for name, own in final.items()}
    write_json(out / 'analysis.json', numbers)
    return Analysis(figures, numbers)


def _side_by_side(path: Path, truth: ImageSet, found: dict[str, Detections]) -> None:
    plain = truth.keep_boxes(truth.kinds == Kind.PLAIN)
    rows = {
        'true boxes': Detections(plain.owners, plain.xyxy, plain.labels, np.ones(len(plain.labels))),
        **found,
    }
    shown = np.linspace(0, len(truth) - 1, min(len(truth), _SHOWN)).astype(int)  # evenly spaced, not picked

    def picture(boxes: Detections, number: int) -> Any:
        own = boxes.owners == number
        return draw_boxes(
            open_image(truth.paths[number]).pixels,
            boxes.xyxy[own],
            boxes.labels[own],
            name_once(boxes.labels[own], truth.classes),
            _SIDE,
        )

    save_jpeg(sheet([(name, [picture(boxes, n) for n in shown]) for name, boxes in rows.items()]), path)


def _embed(vectors: np.ndarray) -> np.ndarray:
    if len(vectors) < 3:
        return vectors[:, :2]
    return TSNE(perplexity=min(30, (len(vectors) - 1) / 2), init='random', random_state=0).fit_transform(
        vectors
    )


def _validation_data(configs: dict[str, RunConfig], classes: dict[str, list[str]]) -> ImageSet:
    first, *others = configs
    data = {name: Data(**cfg.data) for name, cfg in configs.items()}
    for name in others:
        if (data[name].specs('val'), classes[name]) != (data[first].specs('val'), classes[first]):
            raise InputError(f'{first} and {name} differ in validation data or classes. Analyse them apart.')
    domains = load_domains(data[first], {'val'}, classes=classes[first])
    domains.require_usable()
    return domains.sets['val']


def analyze(runs: Paths, out: PathLike) -> Analysis:
    """Draw figures about ``runs`` into ``out``, from their validation data.

    ``runs`` are the folders of runs, or of comparisons. Gains and losses are counted against the source-only
    run among them, or else against the first.
    """
    folders, out = _find_runs(runs), Path(out)
    configs = {name: load_config(folder / 'config.py') for name, folder in folders.items()}
    first, *others = (Data(**cfg.data) for cfg in configs.values())
    if any(
        data.task != first.task or (data.task != 'detection' and data.metric != first.metric)
        for data in others
    ):
        raise InputError('These runs differ in their task or metric. Analyse them apart.')
    if first.task != 'detection':
        return _analyze_labellers(folders, first, out)
    methods = {name: [m for m in cfg.model.methods.values() if m] for name, cfg in configs.items()}
    baseline = next(
        (n for n in folders if [m.type for m in methods[n]] == ['Supervised']), next(iter(folders))
    )
    folders = {baseline: folders[baseline]} | folders
    truth = _validation_data(
        configs, {n: read_weights(f / 'model.safetensors')['meta']['classes'] for n, f in folders.items()}
    )
    objects, figures = (
        probes.choose_objects(truth),
        [out / name for name in ('detections.jpg', 'features.png', 'losses.png')],
    )

    found, hits, embedded = {}, {}, {}
    numbers: dict[str, dict[str, Any]] = {}
    for name, folder in folders.items():
        _, everything = read_predictions(folder / 'predictions.json', truth, '', {})
        found[name] = everything.above(CONFIDENT)
        hits[name], false_alarms = hits_and_false_alarms(truth, found[name])
        import_plugins(configs[name].get('plugins', ()))
        model = load_model(folder / 'model.safetensors')
        model.net.to(default_device())
        vectors = probes.object_vectors(model, objects)
        numbers[name] = own = {
            'found': int(hits[name].sum()),
            'false_alarms': false_alarms,
            **probes.variances(vectors, objects.labels),
        }
        own['gained'], own['lost'] = (
            int((hits[name] & ~hits[baseline]).sum()),
            int((hits[baseline] & ~hits[name]).sum()),
        )
        own['more_false_alarms'] = false_alarms - numbers[baseline]['false_alarms']
        embedded[f'{name}\nvariance within {own["within_class"]:.3f}, between {own["between_class"]:.3f}'] = (
            _embed(vectors)
        )
        for xi in (method.get('xi', 0.5) for method in methods[name] if method.type == 'UaDAN'):
            figures.append(out / f'entropy_{name.replace(os.sep, "_")}.png')
            plots.entropy(figures[-1], xi, *probes.entropy_and_gate(model, truth.paths[0], xi))

    _side_by_side(figures[0], truth, found)
    plots.features(figures[1], embedded, objects.labels, truth.classes)
    plots.losses(figures[2], {name: _curves(folder) for name, folder in folders.items()})
    if len(folders) > 1:
        figures.append(out / 'gained_and_lost.png')
        plots.gains(figures[-1], {name: own for name, own in numbers.items() if name != baseline}, baseline)
    write_json(out / 'analysis.json', numbers)
    return Analysis(figures, numbers)
