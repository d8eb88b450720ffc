"""Gathering what a finished run's report shows."""

import json
import os
from pathlib import Path

import numpy as np
from PIL import Image

import mmda.register  # noqa: F401
from mmda.analysis.report import Findings, render
from mmda.apis.detecting import detect_on
from mmda.config import load_config
from mmda.drawing import draw_boxes, name_once
from mmda.errors import InputError
from mmda.evaluation.scoring import score
from mmda.evaluation.signs import CONFIDENT
from mmda.files import PathLike, write_text
from mmda.hardware import default_device
from mmda.images import open_image
from mmda.models.model_file import SavedModel, load_model
from mmda.readers.domains import Data, load_domains
from mmda.readers.formats import read_unlabelled
from mmda.readers.predictions import relative_names
from mmda.runner.plugins import import_plugins
from mmda.runner.watching import read_looks
from mmda.weights import read_weights

_SHOWN, _SIDE = 6, 640  # images, and their long side in pixels


def _picture(model: SavedModel, path: str) -> Image.Image:
    found = detect_on(model, [path]).above(CONFIDENT)
    return draw_boxes(
        open_image(path).pixels, found.xyxy, found.labels, name_once(found.labels, model.classes), _SIDE
    )


def _add_before_and_after(run: Findings, data: Data) -> None:
    models = {'after': load_model(run.folder / 'model.safetensors')}
    if (file := run.folder / 'before.safetensors').exists():
        models, run.before = {'before': load_model(file)} | models, read_weights(file)['meta']['iter']
    for model in models.values():
        model.net.to(default_device())
    paths = [path for spec in data.specs('target') for path in read_unlabelled(spec).paths]
    if shown := [paths[n] for n in np.linspace(0, len(paths) - 1, min(len(paths), _SHOWN)).astype(int)]:
        for path, name in zip(shown, relative_names(shown), strict=True):
            run.pictures.append((name, {side: _picture(model, path) for side, model in models.items()}))
    if run.metrics and 'before' in models:
        truth = load_domains(data, {'val'}, classes=models['before'].classes).sets['val']
        run.metrics_before = score(truth, detect_on(models['before'], truth.paths), data.metric)


def report(run: PathLike) -> Path:
    """Write and return ``report.html`` in the folder of a finished ``run``. ``adapt`` does this itself."""
    folder = Path(os.path.abspath(run))
    if not all((folder / name).exists() for name in ('model.safetensors', 'config.py', 'cost.json')):
        raise InputError(f'{run} holds no finished run. Give the folder that training wrote to.')
    cfg, scores = load_config(folder / 'config.py'), folder / 'metrics.json'
    import_plugins(cfg.get('plugins', ()))
    findings = Findings(
        folder,
        read_weights(folder / 'model.safetensors')['meta']['provenance'],
        json.loads((folder / 'cost.json').read_bytes()),
        json.loads(scores.read_bytes()) if scores.exists() else None,
        read_looks(folder),
    )
    if (data := Data(**cfg.data)).task == 'detection':
        _add_before_and_after(findings, data)
    write_text(page := folder / 'report.html', render(findings).encode(errors='replace').decode())
    return page
