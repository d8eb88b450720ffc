"""Detecting objects with a saved model."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

import mmda.register  # noqa: F401
from mmda.apis.arguments import Paths, data_sets
from mmda.datasets.loaders import to_sample
from mmda.drawing import draw_boxes, save_jpeg
from mmda.errors import InputError
from mmda.files import PathLike
from mmda.hardware import default_device
from mmda.images import open_image
from mmda.models.model_file import load_model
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

    Args:
        model: A ``model.safetensors``.
        images: Image files, folders, or data sets, whose labels are not read.
        out: The folder to write to.
        image_root: Where a label file's image names start, if they are not found near it.
        draw_above: The least score of a drawn box. The JSON file has every detection.
    """
    specs, drawn = parse_specs(data_sets(images, image_root), '', 'all'), Path(out, 'images').resolve()
    found = ImageSet.join([read_unlabelled(spec) for spec in specs])
    found = check_images(replace(ImageSet.unlabelled(specs[0].path, found.paths), notes=found.notes))
    require_usable(found)
    if any(Path(path).resolve().is_relative_to(drawn) for path in found.paths):
        raise InputError(
            f'{drawn} holds input images, and the drawn ones would go there. Choose another --out.'
        )
    for note in found.notes:
        say(f'Note: {note}')
    detector, classes, scale = load_model(model)
    detector.to(default_device())
    parts, taken = [], set()
    for number, (path, name) in enumerate(
        track(zip(found.paths, relative_names(found.paths), strict=True), 'Detecting', len(found))
    ):
        pixels = open_image(path).pixels
        (boxes,) = detector.val_step(
            to_sample(pixels, scale, detector.data_preprocessor.pad_size_divisor, number)
        )
        parts.append(boxes)
        shown = np.flatnonzero(boxes.scores >= draw_above)
        texts = [f'{classes[boxes.labels[i]]} {boxes.scores[i]:.2f}' for i in shown]
        file = Path(name).with_suffix('.jpg')
        while str(file).lower() in taken:  # a.jpg beside a.png
            file = file.with_stem(f'{file.stem}_')
        taken.add(str(file).lower())
        save_jpeg(draw_boxes(pixels, boxes.xyxy[shown], boxes.labels[shown], texts), drawn / file)
    result = Path(out, 'predictions.json')
    write_predictions(
        result, replace(found, classes=classes), Detections.join(parts), *_as_listed(specs, found)
    )
    return result
