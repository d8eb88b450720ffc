"""Predicting with a saved model."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

import mmda.register  # noqa: F401
from mmda.apis.arguments import Paths, data_sets
from mmda.apis.labelling import label
from mmda.datasets.loaders import to_sample
from mmda.drawing import draw_boxes, output_names, refuse_inputs_within, save_jpeg
from mmda.files import PathLike
from mmda.hardware import default_device
from mmda.images import open_image
from mmda.models.model_file import SavedModel, load_model
from mmda.progress import say, track
from mmda.readers import coco
from mmda.readers.formats import is_json_list, read_unlabelled
from mmda.readers.predictions import relative_names, write_predictions
from mmda.readers.spec import Spec, parse_specs
from mmda.readers.validation import check_images, require_usable
from mmda.records import Detections, ImageSet


def _as_listed(specs: list[Spec], images: ImageSet) -> tuple[list[str], list[object]]:
    """Image names and ids: a COCO file's own, so that results join with it, or else from the paths."""
    spec = specs[0]
    if len(specs) == 1 and spec.path.lower().endswith('.json') and not is_json_list(spec.path):
        listing = coco.read_listing(spec.path)
        entries = dict(zip(coco.image_paths(spec, listing), listing, strict=True))
        ids: list[object] = [entries[path].id for path in images.paths]
        return [entries[path].file_name for path in images.paths], ids if len({*ids} - {None}) == len(
            ids
        ) else []
    return relative_names(
        images.paths, spec.path if len(specs) == 1 and os.path.isdir(spec.path) else None
    ), []


def predict(
    model: PathLike,
    images: Paths,
    out: PathLike,
    *,
    image_root: PathLike | None = None,
    draw_above: float = 0.5,
) -> Path:
    """Write ``out/predictions.json``, which is returned, and each image with its boxes under ``out/images``.

    A model that classifies writes only that file. One that segments also writes ``out/masks``.

    Args:
        model: A ``model.safetensors``.
        images: Image files, folders, or data sets, whose labels are not read.
        out: The folder to write to.
        image_root: Where a label file's image names start, if they are not found near it.
        draw_above: The least score of a drawn box. The JSON file has every detection.
    """
    specs, saved = parse_specs(data_sets(images, image_root), '', 'all'), load_model(model)
    saved.net.to(default_device())
    if saved.net.task == 'detection':
        return _detect(saved, specs, Path(out), draw_above)
    return label(saved, specs, Path(out))


def _detect(model: SavedModel, specs: list[Spec], out: Path, draw_above: float) -> Path:
    found = ImageSet.join([read_unlabelled(spec) for spec in specs])
    found = check_images(replace(ImageSet.unlabelled(specs[0].path, found.paths), notes=found.notes))
    require_usable(found)
    refuse_inputs_within(out / 'images', found.paths)
    for note in found.notes:
        say(f'Note: {note}')
    parts, divisor = [], model.net.data_preprocessor.pad_size_divisor
    files = zip(found.paths, output_names(relative_names(found.paths), '.jpg'), strict=True)
    for number, (path, file) in enumerate(track(files, 'Detecting', len(found))):
        pixels = open_image(path).pixels
        (boxes,) = model.net.val_step(to_sample(pixels, model.scale, divisor, number))
        parts.append(boxes)
        shown = np.flatnonzero(boxes.scores >= draw_above)
        texts = [f'{model.classes[boxes.labels[i]]} {boxes.scores[i]:.2f}' for i in shown]
        save_jpeg(draw_boxes(pixels, boxes.xyxy[shown], boxes.labels[shown], texts), out / 'images' / file)
    result = out / 'predictions.json'
    write_predictions(
        result, replace(found, classes=model.classes), Detections.join(parts), *_as_listed(specs, found)
    )
    return result
