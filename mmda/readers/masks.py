"""Boxes from the instance masks of Cityscapes and Mapillary Vistas."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import cv2
import numpy as np

from mmda.errors import InputError
from mmda.files import cached_map
from mmda.images import decode

CLASSES = ('person', 'rider', 'car', 'truck', 'bus', 'train', 'motorcycle', 'bicycle')


def _extents(mask: np.ndarray) -> list[list[int]]:
    """[value, x1, y1, x2, y2] around the pixels of each value of an [H, W] mask, from its horizontal runs."""
    width = mask.shape[1]
    begins = np.ones(mask.shape, bool)
    np.not_equal(mask[:, 1:], mask[:, :-1], out=begins[:, 1:])
    starts = np.flatnonzero(begins)
    y, x = np.divmod(starts, width)
    ends = x + np.diff(starts, append=mask.size)
    order = np.argsort(mask.ravel()[starts], kind='stable')
    values, first = np.unique(mask.ravel()[starts[order]], return_index=True)
    low, high = np.minimum.reduceat, np.maximum.reduceat
    corners = low(x[order], first), low(y[order], first), high(ends[order], first), high(y[order], first) + 1
    return np.stack([values, *corners], 1).tolist()


def _measure(path: str, split_up: Sequence[int]) -> list[Any]:
    mask = decode(path, cv2.IMREAD_UNCHANGED).pixels
    if mask.ndim != 2 or mask.dtype != np.uint16:
        raise InputError(
            f'{path}: not a 16-bit, one-channel instance mask. Restore it from the official archive.'
        )
    boxes = _extents(mask)
    for value in {box[0] for box in boxes}.intersection(split_up):
        parts = cv2.connectedComponentsWithStats((mask == value).view(np.uint8))[2][1:, :4].tolist()
        boxes = [box for box in boxes if box[0] != value] + [
            [value, x, y, x + w, y + h] for x, y, w, h in parts
        ]
    return [mask.shape, boxes]


def measure_masks(paths: Sequence[str], split_up: Sequence[int] = ()) -> list[Any]:
    """Per mask, its (height, width) and a [value, x1, y1, x2, y2] for each value in it.

    A value in ``split_up`` gives one box per connected region instead.
    """
    return cached_map(
        partial(_measure, split_up=split_up), paths, f'masks 1 {sorted(split_up)}', 'Finding boxes in masks'
    )
