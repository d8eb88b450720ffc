"""Predicting with a saved model."""

import os
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

import mmda.register  # noqa: F401
from mmda.apis.arguments import Paths, data_sets
from mmda.apis.detecting import Predictor
from mmda.apis.labelling import label
from mmda.datasets.loaders import Loader, to_sample
from mmda.drawing import draw_boxes, output_names, refuse_inputs_within, save_jpeg
from mmda.errors import InputError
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
from mmda.structures import Sample

_WORKERS = 4  # threads that decode, and as many that draw


class _Pictures:
    """Each image as it is to be drawn on, and as the detector takes it."""

    def __init__(self, paths: Sequence[str], model: SavedModel) -> None:
        self.paths, self.model = paths, model

    def __getitem__(self, number: int) -> tuple[np.ndarray, Sample]:
        pixels, divisor = (
            open_image(self.paths[number]).pixels,
            self.model.net.data_preprocessor.pad_size_divisor,
        )
        return pixels, to_sample(pixels, self.model.scale, divisor, number)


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
    batch_size: int = 1,
) -> Path:
    """Write ``out/predictions.json``, which is returned, and each image with its boxes under ``out/images``.

    A model that classifies writes only that file. One that segments also writes ``out/masks``.

    Args:
        model: A ``model.safetensors``.
        images: Image files, folders, or data sets, whose labels are not read.
        out: The folder to write to.
        image_root: Where a label file's image names start, if they are not found near it.
        draw_above: The least score of a drawn box. The JSON file has every detection.
        batch_size: Images that a detector takes at once. More are faster on a large GPU.
    """
    if batch_size < 1:
        raise InputError(f'--batch-size is {batch_size}; it must be at least 1.')
    specs, saved = parse_specs(data_sets(images, image_root), '', 'all'), load_model(model)
    saved.net.to(default_device())
    if saved.net.task == 'detection':
        return _detect(saved, specs, Path(out), draw_above, batch_size)
    return label(saved, specs, Path(out))


def _detect(model: SavedModel, specs: list[Spec], out: Path, draw_above: float, batch_size: int) -> Path:
    found = ImageSet.join([read_unlabelled(spec) for spec in specs])
    found = check_images(replace(ImageSet.unlabelled(specs[0].path, found.paths), notes=found.notes))
    require_usable(found)
    refuse_inputs_within(out / 'images', found.paths)
    for note in found.notes:
        say(f'Note: {note}')
    files = output_names(relative_names(found.paths), '.jpg')

    def draw(pixels: np.ndarray, boxes: Detections, file: Path) -> None:
        shown = np.flatnonzero(boxes.scores >= draw_above)
        texts = [f'{model.classes[boxes.labels[i]]} {boxes.scores[i]:.2f}' for i in shown]
        save_jpeg(draw_boxes(pixels, boxes.xyxy[shown], boxes.labels[shown], texts), out / 'images' / file)

    parts, drawings, predictor = [], deque[Future[None]](), Predictor(model.net)
    pictures = track(
        Loader(_Pictures(found.paths, model), range(len(found)), _WORKERS), 'Detecting', len(found)
    )
    with ThreadPoolExecutor(_WORKERS) as pool:
        while batch := list(islice(pictures, batch_size)):
            for (pixels, sample), boxes in zip(batch, predictor([s for _, s in batch]), strict=True):
                parts.append(boxes)
                drawings.append(pool.submit(draw, pixels, boxes, files[sample.number]))
            while len(drawings) > 2 * _WORKERS:
                drawings.popleft().result()
        for drawing in drawings:
            drawing.result()
    result = out / 'predictions.json'
    write_predictions(
        result, replace(found, classes=model.classes), Detections.join(parts), *_as_listed(specs, found)
    )
    return result
