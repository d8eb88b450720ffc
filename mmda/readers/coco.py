"""COCO JSON: labels, unlabelled image lists and scored predictions."""

import os
from collections.abc import Sequence
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct

from mmda.errors import InputError
from mmda.files import PathLike, read_json, write_json
from mmda.readers.collect import whole_sizes
from mmda.readers.disk import locate
from mmda.readers.spec import Spec
from mmda.readers.splits import REPEATED, choose
from mmda.records import ANY_CLASS, ImageSet, Kind

Id = int | float | str
_SHAPE = 'COCO JSON'


class Named(Struct, gc=False):
    file_name: str
    id: Id | None = None


class Image(Named, gc=False):
    height: float | None = 0
    width: float | None = 0


class Category(Struct, gc=False):
    id: Id
    name: str | int


class Annotation(Struct, gc=False):
    image_id: Id
    category_id: Id
    bbox: tuple[float, float, float, float]
    id: Id | None = None
    iscrowd: bool | float | None = False
    difficult: bool | float | None = False
    ignore: bool | float | None = False
    score: float | None = None


class Listing(Struct):
    """The images alone: the decoder skips everything else."""

    images: list[Named]


class Document(Struct):
    images: list[Image]
    categories: list[Category] | None = None
    annotations: list[Annotation] | None = None


def image_paths(spec: Spec, images: Sequence[Named]) -> list[str]:
    """Where the images are: beside the file, or in the usual folders near it."""
    file = Path(spec.path)
    here, above, split = (
        file.parent,
        Path(os.path.normpath(file.parent / '..')),
        file.stem.removeprefix('instances_'),
    )
    near = [here / split, here / 'images' / split, here / 'images', here / 'data']
    near += [above / split, above / 'images' / split, above / 'images', above]
    return locate(
        [image.file_name for image in images], [spec.image_root] if spec.image_root else [here, *near]
    )


def read_listing(path: PathLike) -> list[Named]:
    """The file's images, without a look at its labels."""
    return read_json(path, Listing, _SHAPE).images


def list_images(spec: Spec) -> ImageSet:
    chosen = choose(spec, image_paths(spec, read_listing(spec.path)))
    return ImageSet.unlabelled(chosen.title, chosen.files)


def _positions(path: PathLike, ids: Sequence[Id | None], names: Sequence[Any], what: str) -> dict[Any, int]:
    """Each id's position, under its spelling as a number and as text."""
    table: dict[Any, int] = {}
    for position, key in enumerate(ids):
        if (first := table.setdefault(key, position)) != position:
            raise InputError(
                f'{path}: {what} id {key!r} stands for both {names[first]} and {names[position]}. '
                'Give each its own id.'
            )
    for key, position in list(table.items()):
        table.setdefault(int(key) if isinstance(key, str) and key.isdecimal() else str(key), position)
    return table


def assemble(path: PathLike, document: Document, paths: list[str]) -> tuple[ImageSet, list[Annotation]]:
    """The record of a document, and the annotations that its boxes came from."""
    annotations = document.annotations or []
    if document.annotations is None or not document.categories:
        missing = 'annotations' if document.annotations is None else 'categories'
        raise InputError(
            f'{path} has no "{missing}", so it can serve only as an unlabelled target. Give a labelled file.'
        )
    categories = sorted(document.categories, key=lambda c: (len(str(c.id)), str(c.id)))
    classes = tuple(str(category.name) for category in categories)
    image_at = _positions(
        path, [i.id for i in document.images], [i.file_name for i in document.images], 'image'
    )
    class_at = _positions(path, [category.id for category in categories], classes, 'category')

    def first(mask: np.ndarray) -> str:
        position = int(mask.argmax())
        key = annotations[position].id
        return f'the annotation at position {position + 1}' if key is None else f'annotation {key}'

    count = len(annotations)
    owners = np.fromiter((image_at.get(a.image_id, -1) for a in annotations), np.int64, count)
    labels = np.fromiter((class_at.get(a.category_id, -1) for a in annotations), np.int64, count)
    xyxy = np.fromiter(chain.from_iterable(map(attrgetter('bbox'), annotations)), float, 4 * count).reshape(
        -1, 4
    )
    plain, difficult, crowd = map(int, Kind)
    flags = (
        difficult if a.difficult else crowd if a.iscrowd else difficult if a.ignore else plain
        for a in annotations
    )
    if (unknown := labels < 0).any():
        key = annotations[int(unknown.argmax())].category_id
        raise InputError(
            f'{path}: {first(unknown)} has category_id {key!r}, which "categories" does not list '
            f'({unknown.sum()} such). Add the category, or correct the ids.'
        )
    if (broken := ~np.isfinite(xyxy).all(1)).any():
        raise InputError(
            f'{path}: {first(broken)} has NaN or infinity in its bbox ({broken.sum()} such). '
            'Correct or remove it.'
        )
    xyxy[:, 2:] += xyxy[:, :2]
    sizes = whole_sizes([(image.height or 0, image.width or 0) for image in document.images])
    images = ImageSet(
        str(path), paths, sizes, classes, owners, xyxy, labels, np.fromiter(flags, np.int8, count)
    )
    if (orphan := owners < 0).any():
        what = 'annotations dropped because "images" does not list their image_id'
        images = images.keep_boxes(~orphan).noting(what, [first(orphan)], int(orphan.sum()))
        annotations = [a for a, dropped in zip(annotations, orphan, strict=True) if not dropped]
    return images, annotations


def read_document(path: PathLike) -> Document:
    """The parts of a COCO file that detection uses."""
    return read_json(path, Document, _SHAPE)


def read(spec: Spec) -> ImageSet:
    document = read_document(spec.path)
    images, _ = assemble(spec.path, document, image_paths(spec, document.images))
    if spec.split is None:
        return images
    chosen = choose(spec, images.paths)
    files = set(chosen.files)
    return images.keep_images(np.array([path in files for path in images.paths])).noting(
        REPEATED, chosen.repeated
    )


def write(
    path: PathLike,
    images: ImageSet,
    names: Sequence[str],
    scores: np.ndarray | None = None,
    ids: Sequence[Any] = (),
) -> None:
    """Write ``images`` under the file ``names``. Ids count from 1, unless the images' ``ids`` are given.

    COCO has no difficult flag and no region for every class. Both become crowd boxes, which other tools
    ignore too; the first also gets ``difficult``, and the second is repeated for each class.
    """
    ids = ids or range(1, len(images) + 1)
    xywh = (
        np.concatenate([images.xyxy[:, :2], images.xyxy[:, 2:] - images.xyxy[:, :2]], 1)
        .astype(float)
        .round(4)
    )
    annotations: list[dict[str, Any]] = []
    columns = images.owners.tolist(), images.labels.tolist(), images.kinds.tolist(), xywh.tolist()
    for position, (owner, label, kind, box) in enumerate(zip(*columns, strict=True)):
        entry = {
            'image_id': ids[owner],
            'bbox': box,
            'area': round(box[2] * box[3], 4),
            'iscrowd': min(kind, 1),
        }
        if kind == Kind.DIFFICULT:
            entry['difficult'] = 1
        if scores is not None:
            entry['score'] = float(scores[position])
        for each in range(len(images.classes)) if label == ANY_CLASS else (label,):
            annotations.append({'id': len(annotations) + 1, 'category_id': each + 1, **entry})
    document = {
        'info': {},
        'images': [
            {'id': key, 'file_name': name, 'width': width, 'height': height}
            for key, name, (height, width) in zip(ids, names, images.sizes.tolist(), strict=True)
        ],
        'categories': [{'id': label, 'name': name} for label, name in enumerate(images.classes, 1)],
        'annotations': annotations,
    }
    write_json(path, document, indent=-1)
