"""Checks a set against its image files and repairs its boxes, the same way for training and for scoring."""

import hashlib
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mmda.errors import InputError
from mmda.files import cached_map
from mmda.images import open_image
from mmda.records import ImageSet

MAX_BOXES_PER_IMAGE = 20_000
_ROUNDING = 0.01  # pixels by which a box may leave its image without a note


def _examine(path: str) -> list[int] | None:
    """Height, width, EXIF orientation and a digest of the pixels."""
    try:
        pixels, orientation = open_image(path)
    except InputError:
        return None
    digest = hashlib.sha256(pixels.data).digest()
    return [*pixels.shape[:2], orientation, int.from_bytes(digest[:7])]


def _facts(paths: Sequence[str]) -> np.ndarray:
    """[I, 4] as from :func:`_examine`, or zeros for an image that is missing or unreadable."""
    facts: list[Any] = cached_map(_examine, paths, 'images 1', 'Checking images')
    return np.array([row or (0, 0, 0, 0) for row in facts], np.int64).reshape(-1, 4)


def image_sizes(paths: Sequence[str]) -> np.ndarray:
    """[I, 2] upright height and width, or zeros for an image that is missing or unreadable."""
    return _facts(paths)[:, :2]


def _fault(path: str, title: str, declared: np.ndarray, facts: np.ndarray) -> str:
    if not os.path.exists(path):
        return (
            f'{path}: no such image, though {title} has labels for it or lists it. Add it, '
            'or give --image-root.'
        )
    if not facts.any():
        try:
            open_image(path)
        except InputError as error:
            return str(error)
    sizes = f'{path}: {title} declares {declared[1]}x{declared[0]}, but it decodes to {facts[1]}x{facts[0]}.'
    if facts[2] >= 5 and (declared == facts[1::-1]).all():
        return (
            f'{sizes} The declared size is the unrotated one. Label the upright image, '
            'or remove its EXIF orientation tag.'
        )
    return f'{sizes} Use the images that were labelled, or scale the labels.'


def check_images(images: ImageSet, need_pixels: bool = True) -> ImageSet:
    """Decode every image once. One that is unusable leaves the set and is listed in its ``faults``.

    Without ``need_pixels``, a missing image stays if its size is declared.
    """
    facts, declared = _facts(images.paths), images.sizes
    readable = facts[:, 0] > 0
    usable = readable & ((declared == facts[:, :2]) | (declared == 0)).all(1)
    absent = []
    if not need_pixels:
        absent = [
            i for i in np.flatnonzero(~readable & declared.all(1)) if not os.path.exists(images.paths[i])
        ]
        usable[absent] = True
    images = replace(
        images.noting('images not found, whose declared size is used', [images.paths[i] for i in absent]),
        sizes=np.where(readable[:, None], facts[:, :2], declared),
        digests=facts[:, 3],
        faults=tuple(
            _fault(images.paths[i], images.title, declared[i], facts[i]) for i in np.flatnonzero(~usable)
        ),
    )
    if images.classes:
        repeated = [path for path, count in Counter(images.paths).items() if count > 1]
        images = images.noting('images listed more than once, each time with its own boxes', repeated)
        turned = [images.paths[i] for i in np.flatnonzero(usable & (facts[:, 2] > 1))]
        images = images.noting(
            'images with an EXIF orientation tag, whose boxes must be for the upright image', turned
        )
    return images.keep_images(usable)


def check_box_counts(images: ImageSet) -> None:
    """Raise if an image has more boxes than the limit."""
    counts = np.bincount(images.owners, minlength=1)
    if counts.max() > MAX_BOXES_PER_IMAGE:
        raise InputError(
            f'{images.title}: {images.paths[counts.argmax()]} has {counts.max()} boxes, over the limit of '
            f'{MAX_BOXES_PER_IMAGE} per image. Cut it into tiles.'
        )


def _refuse_other_conventions(images: ImageSet, limits: np.ndarray) -> None:
    xyxy = images.xyxy
    if len(xyxy) and np.abs(xyxy).max() <= 2 < limits.min():
        raise InputError(
            f'{images.title}: the boxes look normalised to 0..1. '
            "Multiply them by each image's size in pixels."
        )
    extents = xyxy[:, 2:] - xyxy[:, :2]
    could_be_corners = ((extents > xyxy[:, :2]) & (extents <= limits + 1)).all()
    if len(xyxy) >= 10 and could_be_corners and (xyxy[:, 2:] > limits + 1).any(1).mean() > 0.2:
        raise InputError(
            f'{images.title}: the boxes look like [x1, y1, x2, y2]. COCO wants [x, y, width, height].'
        )


def repair_boxes(images: ImageSet) -> ImageSet:
    """Order each box's corners, clip it to its image, and drop it if nothing is left. Each is counted."""
    limits = images.sizes[images.owners, ::-1]
    _refuse_other_conventions(images, limits)
    near, far = images.xyxy[:, :2], images.xyxy[:, 2:]
    swapped = (far < near).any(1)
    near, far = np.minimum(near, far), np.maximum(near, far)
    outside = ((near < -_ROUNDING) | (far > limits + _ROUNDING)).any(1)
    near, far = near.clip(0, limits), far.clip(0, limits)
    solid = (far - near > _ROUNDING).all(1) & np.isfinite(images.xyxy).all(1)
    return (
        replace(images, xyxy=np.concatenate([near, far], 1))
        .noting_boxes('boxes repaired because their corners were swapped', swapped & solid)
        .noting_boxes('boxes clipped to the image', outside & solid)
        .noting_boxes('boxes dropped because they are not finite, empty or outside the image', ~solid)
        .keep_boxes(solid)
    )


def require_usable(images: ImageSet) -> None:
    """Raise on the first of the set's faults."""
    if images.faults:
        others = len(images.faults) - 1
        raise InputError(
            images.faults[0] + (f' `mmda check` lists {others} more unusable images.' if others else '')
        )
