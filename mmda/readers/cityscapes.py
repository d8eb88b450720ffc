"""Cityscapes and Foggy Cityscapes, as their archives unpack."""

import os
from pathlib import Path

from mmda.errors import InputError
from mmda.readers.collect import Collector
from mmda.readers.disk import walk
from mmda.readers.masks import CLASSES, measure_masks
from mmda.readers.official import missing
from mmda.readers.spec import Spec
from mmda.records import ImageSet, Kind

_NAMES = dict(zip((24, 25, 26, 27, 28, 31, 32, 33), CLASSES, strict=True))
_BETAS = ('0.005', '0.01', '0.02')
_MASK = '_gtFine_instanceIds.png'


def _splits(spec: Spec) -> list[str]:
    split = spec.split or spec.role
    if split not in ('train', 'val', 'test', 'all'):
        raise InputError(f"{spec.path}: the split is {split!r}; Cityscapes has 'train', 'val' and 'test'.")
    return ['train', 'val'] if split == 'all' else [split]


def _images(spec: Spec) -> tuple[str, tuple[str, ...]]:
    """The folder of the images, and the endings of their names."""
    if spec.fog is None:
        return 'leftImg8bit', ('_leftImg8bit.png',)
    if str(spec.fog) not in (*_BETAS, 'all'):
        raise InputError(f"fog is {spec.fog!r}; it must be {', '.join(_BETAS)} or 'all'.")
    betas = _BETAS if spec.fog == 'all' else (spec.fog,)
    return 'leftImg8bit_foggy', tuple(f'_leftImg8bit_foggy_beta_{beta}.png' for beta in betas)


def _files(spec: Spec, folder: str, endings: tuple[str, ...]) -> list[str]:
    lower = tuple(ending.lower() for ending in endings)
    files = [file for split in _splits(spec) for file in walk(Path(spec.path, folder, split), lower)]
    if not files:
        raise missing(
            Path(spec.path, folder, _splits(spec)[0]),
            'cityscapes' if spec.fog is None else 'foggy_cityscapes',
        )
    return files


def _title(spec: Spec) -> str:
    return f'{spec.path} ({" and ".join(_splits(spec))}{"" if spec.fog is None else f", fog {spec.fog}"})'


def list_images(spec: Spec) -> ImageSet:
    return ImageSet.unlabelled(_title(spec), _files(spec, *_images(spec)))


def read(spec: Spec) -> ImageSet:
    folder, endings = _images(spec)
    masks, collector = _files(spec, 'gtFine', (_MASK,)), Collector(CLASSES)
    _files(spec, folder, endings)  # so that a missing archive is named before the masks are read
    for mask, (size, boxes) in zip(masks, measure_masks(masks), strict=True):
        frame = os.path.relpath(mask, Path(spec.path, 'gtFine'))[: -len(_MASK)]
        for ending in endings:
            collector.image(os.path.join(spec.path, folder, frame + ending), *size)
            for value, *xyxy in boxes:
                is_group = value < 1000  # an instance is 1000 * its label + its number
                name = _NAMES.get(value if is_group else value // 1000)
                if name and not (is_group and spec.groups == 'drop'):
                    collector.box(name, xyxy, Kind.CROWD if is_group else Kind.PLAIN)
    return collector.finish(_title(spec))
