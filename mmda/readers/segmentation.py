"""Data for segmentation: folders of images and masks, Cityscapes, GTA5 and Synthia."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mmda.errors import InputError, did_you_mean
from mmda.files import cached_map, read_text
from mmda.images import open_mask
from mmda.readers import cityscapes
from mmda.readers.disk import child, fold, walk
from mmda.readers.examples import from_files
from mmda.readers.official import missing
from mmda.readers.spec import Spec
from mmda.readers.validation import image_sizes
from mmda.records import Examples

_STREET = (
    *('road', 'sidewalk', 'building', 'wall', 'fence', 'pole', 'traffic light', 'traffic sign', 'vegetation'),
    *('terrain', 'sky', 'person', 'rider', 'car', 'truck', 'bus', 'train', 'motorcycle', 'bicycle'),
)
_CITYSCAPES = dict(zip((7, 8, 11, 12, 13, 17, *range(19, 29), 31, 32, 33), _STREET, strict=True))
_SYNTHIA = dict(
    zip((3, 4, 2, 21, 5, 7, 15, 9, 6, 16, 1, 10, 17, 8, 18, 19, 20, 12, 11), _STREET, strict=True)
)
_MEANINGS = {'cityscapes': _CITYSCAPES, 'gta5': _CITYSCAPES, 'synthia': _SYNTHIA, 'masks': None}
_IMAGES, _MASKS = ('images', 'image', 'imgs', 'img'), ('masks', 'mask', 'labels', 'annotations')
_LOSSLESS = ('.png', '.bmp', '.tif', '.tiff')
_UNLABELLED = 255


def _format(spec: Spec) -> str:
    if not os.path.exists(spec.path):
        raise missing(spec.path, spec.official)
    name = spec.format or ('cityscapes' if child(spec.path, 'leftImg8bit') else 'masks')
    if name not in _MEANINGS:
        raise InputError(f'{spec.path}: segmentation has no format {name!r}. {did_you_mean(name, _MEANINGS)}')
    return name


def _image_folder(spec: Spec, name: str) -> Path:
    inner = {'cityscapes': ('leftImg8bit',), 'synthia': ('RGB',)}.get(name, _IMAGES)
    found = child(spec.path, *inner)
    if not found and name != 'masks':
        raise missing(Path(spec.path, inner[0]), spec.official)
    if not found and child(spec.path, *_MASKS):
        raise InputError(f'{spec.path} has a folder of masks, but none called images. Put the images there.')
    return found or Path(spec.path)


def _mask_files(spec: Spec, name: str, images: Examples) -> list[str]:
    """Each image's mask: the file of the same name, at the same place in the folder of masks."""
    inner = {'cityscapes': 'gtFine', 'synthia': 'GT/LABELS', 'gta5': 'labels'}.get(name)
    folder = Path(spec.path, inner) if inner else child(spec.path, *_MASKS)
    if folder is None:
        raise InputError(f'{spec.path} has no labels. Give a folder that holds images/ and masks/.')

    def key(path: str, root: Path, *endings: str) -> str:
        relative = fold(os.path.splitext(os.path.relpath(path, root))[0])
        return next((relative.removesuffix(e) for e in endings if relative.endswith(e)), relative)

    masks: dict[str, list[str]] = {}
    for path in walk(folder, _LOSSLESS):
        masks.setdefault(key(path, folder, '_gtfine_labelids', '_mask'), []).append(path)
    if not masks and spec.official:
        raise missing(folder, spec.official)
    root = _image_folder(spec, name)
    found = [masks.get(key(path, root, '_leftimg8bit', '_mask'), []) for path in images.names]
    for path, own in zip(images.names, found, strict=True):
        if len(own) > 1:
            raise InputError(f'{path} could have the mask {own[0]} or {own[1]}. Remove one.')
        if not own:
            raise InputError(
                f'{path} has no mask of its name in {folder}. Add one as PNG: JPEG blurs classes.'
            )
    return [own[0] for own in found]


def _examine(path: str, first_channel: bool) -> list[Any]:
    mask = open_mask(path, first_channel)
    return [*mask.shape, np.flatnonzero(np.bincount(mask.ravel())).tolist()]


def _folder_meanings(spec: Spec, used: dict[int, str]) -> dict[int, str]:
    """Line n of a ``classes.txt`` in or beside the folder names the value n. Without one, numbers do."""
    file = child(spec.path, 'classes.txt') or child(Path(spec.path).absolute().parent, 'classes.txt')
    names = [line.strip() for line in read_text(file).strip().splitlines()] if file else []
    if used.keys() == {0, _UNLABELLED} and len(names) in (0, 2):  # a black and white mask
        return dict(zip((0, _UNLABELLED), names or ('0', '1'), strict=True))
    values = sorted(used.keys() - {_UNLABELLED})
    if not file:
        return {value: str(value) for value in values}
    if not (names and all(names)):
        raise InputError(
            f'{file} is empty or has an empty line. Line n must name the value n, counting from 0.'
        )
    for value in (value for value in values if value >= len(names)):
        raise InputError(
            f'{used[value]} has the value {value}, but {file} names only 0 to {len(names) - 1}. '
            'Add the missing names; the first line is that of the value 0, often the background.'
        )
    return dict(enumerate(names))


def read_segmented(spec: Spec, labelled: bool) -> Examples:
    """One data set. Unless ``labelled``, its masks are not looked at."""
    name = _format(spec)
    if name == 'cityscapes':
        listed = cityscapes.list_images(spec)
        images = from_files(listed.title, listed.paths)
    else:
        paths = [spec.path] if os.path.isfile(spec.path) else walk(_image_folder(spec, name))
        images = from_files(spec.path, paths, spec.official)
    if not labelled:
        return images
    masks, first_channel = _mask_files(spec, name, images), name == 'synthia'
    facts = cached_map(
        partial(_examine, first_channel=first_channel), masks, f'classes 1 {first_channel}', 'Checking masks'
    )
    sizes = image_sizes(list(images.names)).tolist()
    used: dict[int, str] = {}  # a mask with each value
    for mask, size, (height, width, values) in zip(masks, sizes, facts, strict=True):
        used |= dict.fromkeys(values, mask)
        if size != [height, width] and name != 'gta5':  # some of whose masks are a little off
            raise InputError(
                f'{mask} is {width}x{height}, but its image is {size[1]}x{size[0]}. Make them equal.'
            )
    meanings = _MEANINGS[name] or _folder_meanings(spec, used)
    return replace(images, masks=np.array(masks, object), meanings=meanings, first_channel=first_channel)
