"""Saved detections: writing them as COCO, and matching them with labels again."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Any

import numpy as np

from mmda.errors import InputError
from mmda.files import PathLike, read_json
from mmda.readers import coco
from mmda.readers.classes import ClassMap, align, rename
from mmda.readers.disk import fold
from mmda.readers.formats import is_json_list
from mmda.records import Detections, ImageSet


def relative_names(paths: Sequence[str], start: PathLike | None = None) -> list[str]:
    """``paths`` from ``start``, by default their deepest common folder, with forward slashes."""
    start = (
        os.path.commonpath([os.path.dirname(os.path.abspath(p)) for p in paths]) if start is None else start
    )
    names = (os.path.relpath(path, start).replace(os.sep, '/') for path in paths)
    return [os.fsencode(name).decode(errors='replace') for name in names]


def write_predictions(
    path: PathLike, images: ImageSet, found: Detections, names: Sequence[str] = (), ids: Sequence[Any] = ()
) -> None:
    """A COCO file with the images and classes of ``images``, and ``found`` as scored annotations."""
    boxes = replace(images, owners=found.owners, xyxy=found.xyxy, labels=found.labels, kinds=found.labels * 0)
    coco.write(path, boxes, names or relative_names(images.paths), found.scores, ids)


def _parts(path: str) -> tuple[str, ...]:
    return tuple(part for part in PurePath(fold(path).replace('\\', '/')).parts if part != '..')


def _match_images(path: PathLike, names: Sequence[str], truth: ImageSet) -> np.ndarray:
    """For each of ``names``, the image of ``truth`` whose path ends most like it, or -1."""
    by_ending = defaultdict(list)
    for position, file in enumerate(truth.paths):
        parts = _parts(file)
        for start in range(len(parts)):
            by_ending[parts[start:]].append(position)
    matches, depths = np.full(len(names), -1), np.zeros(len(names), int)
    for number, name in enumerate(names):
        parts = _parts(name)
        if ending := next((parts[start:] for start in range(len(parts)) if parts[start:] in by_ending), None):
            first, *others = by_ending[ending]
            if others:
                raise InputError(
                    f'{path}: {name} could be {truth.paths[first]} or {truth.paths[others[0]]}. '
                    'Name its folder too.'
                )
            matches[number], depths[number] = first, len(ending)
    best: dict[int, int] = {}  # train/1.jpg must not pass for val/1.jpg when both were predicted on
    for number in np.argsort(-depths, kind='stable')[: (matches >= 0).sum()]:
        if (rival := best.setdefault(matches[number], number)) != number:
            if depths[rival] == depths[number]:
                raise InputError(
                    f'{path}: both {names[rival]} and {names[number]} could be '
                    f'{truth.paths[matches[number]]}. Keep one.'
                )
            matches[number] = -1
    return matches


def read_predictions(
    path: PathLike, truth: ImageSet, labels_file: str, class_map: ClassMap
) -> tuple[ImageSet, Detections]:
    """``truth`` and the detections at ``path``, under one list of images and classes.

    Images are matched by file name and classes by name. A bare list of COCO results has neither, so its ids
    are looked up in ``labels_file``.
    """
    if os.path.isfile(path) and is_json_list(os.fspath(path)):
        if not labels_file.lower().endswith('.json'):
            raise InputError(
                f'{path} is a bare list of results, whose ids mean something only beside a COCO label file.'
            )
        document = coco.read_document(labels_file)
        document.annotations = read_json(path, list[coco.Annotation], 'a list of COCO results')
    else:
        document = coco.read_document(path)
    predicted, annotations = coco.assemble(path, document, [image.file_name for image in document.images])
    if predicted.notes:
        raise InputError(f'{predicted.notes[0]} These predictions are not for these images.')
    scores = np.array([annotation.score for annotation in annotations], float)
    if not np.isfinite(scores).all():
        raise InputError(
            f'{path}: an annotation has no "score", or one that is not finite. '
            'Give the predictions first and the labels second.'
        )
    matches = _match_images(path, predicted.paths, truth)
    if (matches < 0).all():
        raise InputError(f'{path} names none of the images of {truth.title}. Predict on those images.')

    (truth,) = rename([truth], class_map)
    (predicted,) = rename([predicted], {})
    truth = align(truth, predicted.classes, drop_others=False)
    unseen = [truth.paths[i] for i in np.setdiff1d(np.arange(len(truth)), matches)]
    truth = truth.noting('images that the predictions do not list, whose objects count as missed', unseen)
    truth = truth.noting(
        'predicted images that have no labels, left out',
        [predicted.paths[i] for i in np.flatnonzero(matches < 0)],
    )
    found = Detections(matches[predicted.owners], predicted.xyxy, predicted.labels, scores)
    return truth, Detections(*(column[found.owners >= 0] for column in found))
