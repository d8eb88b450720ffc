"""Mapillary Vistas v1.2 and v2.0, as their archives unpack, under Cityscapes' eight class names."""

from pathlib import Path

from msgspec import Struct

from mmda.errors import InputError
from mmda.files import read_json
from mmda.readers.collect import Collector
from mmda.readers.disk import ImagesByStem, walk
from mmda.readers.masks import CLASSES, measure_masks
from mmda.readers.official import missing
from mmda.readers.spec import Spec
from mmda.records import ImageSet, Kind

_GROUP = 'human--person--person-group'
_NAMES = {
    **dict.fromkeys(('human--person', 'human--person--individual', _GROUP), 'person'),
    **{f'human--rider--{kind}': 'rider' for kind in ('bicyclist', 'motorcyclist', 'other-rider')},
    **{f'object--vehicle--{name}': name for name in ('car', 'truck', 'bus', 'motorcycle', 'bicycle')},
    'object--vehicle--on-rails': 'train',
}
# Version, table of labels, and folder of masks. The v2.0 archive holds the v1.2 labels as well.
_LAYOUTS = (
    ('v1.2', 'config_v1.2.json', 'v1.2/instances'),
    ('v1.2', 'config.json', 'instances'),
    ('v2.0', 'config_v2.0.json', 'v2.0/instances'),
)
_SPLITS = {'train': ['training'], 'val': ['validation'], 'all': ['training', 'validation']}


class _Label(Struct):
    name: str
    instances: bool


class _Table(Struct):
    labels: list[_Label]


def _splits(spec: Spec) -> list[str]:
    split = spec.split or spec.role
    return _SPLITS.get(split, [split])


def _image_files(spec: Spec) -> list[str]:
    files = [file for split in _splits(spec) for file in walk(Path(spec.path, split, 'images'))]
    if not files:
        raise missing(Path(spec.path, _splits(spec)[0], 'images'), 'vistas')
    return files


def list_images(spec: Spec) -> ImageSet:
    return ImageSet.unlabelled(f'{spec.path} ({" and ".join(_splits(spec))})', _image_files(spec))


def read(spec: Spec) -> ImageSet:
    if spec.version not in (None, 'v1.2', 'v2.0'):
        raise InputError(f"version is {spec.version!r}; it must be 'v1.2' or 'v2.0'.")
    pairs = ImagesByStem(_image_files(spec))
    for version, table, folder in _LAYOUTS:
        masks = [file for split in _splits(spec) for file in walk(Path(spec.path, split, folder), ('.png',))]
        if masks and spec.version in (None, version) and Path(spec.path, table).is_file():
            break
    else:
        raise missing(Path(spec.path, _splits(spec)[0], spec.version or 'v1.2', 'instances'), 'vistas')
    labels = dict(enumerate(read_json(Path(spec.path, table), _Table, "Vistas' table of labels").labels))
    labels = {index: label for index, label in labels.items() if label.name in _NAMES}
    # A pixel is 256 * its label + its instance. Trains and groups of people have no instances.
    split_up = [256 * index for index, label in labels.items() if not label.instances]
    collector = Collector(CLASSES)
    for mask, (size, boxes) in zip(masks, measure_masks(masks, split_up), strict=True):
        collector.image(pairs.of(mask), *size)
        for value, *xyxy in boxes:
            label = labels.get(value // 256)
            if label and not (label.name == _GROUP and spec.groups == 'drop'):
                collector.box(_NAMES[label.name], xyxy, Kind.CROWD if label.name == _GROUP else Kind.PLAIN)
    return collector.finish(f'{spec.path} ({" and ".join(_splits(spec))}, {version} labels)')
