"""Recognising a data set's format from its path, and reading it."""

import json
import os
from pathlib import Path
from types import ModuleType

from mmda.errors import InputError, did_you_mean
from mmda.images import SUFFIXES
from mmda.readers import bdd100k, cityscapes, coco, kitti, vistas, voc, yolo
from mmda.readers.collect import rows
from mmda.readers.disk import child, walk
from mmda.readers.official import missing
from mmda.readers.spec import Spec
from mmda.readers.splits import choose
from mmda.records import ImageSet

_FORMATS = {m.__name__.rpartition('.')[2]: m for m in (coco, voc, yolo, kitti, bdd100k, cityscapes, vistas)}
_KNOWN = 'a COCO or BDD100K JSON file, a YOLO data.yaml, or a VOC, YOLO, KITTI, Cityscapes or Vistas folder'
_OTHER_IMAGES = ('.heic', '.heif', '.avif', '.gif', '.dng', '.dcm', '.jxl')


def is_json_list(path: str) -> bool:
    """Whether a JSON file holds a list, judged by its first bytes."""
    with open(path, 'rb') as file:
        head = file.read(4096)
    return head.decode(json.detect_encoding(head), 'ignore').lstrip().startswith('[')


def _by_layout(path: Path) -> ModuleType | None:
    """The format that the names of files and folders give away. No label is read."""
    if path.is_file():
        if path.suffix.lower() == '.json':
            return bdd100k if is_json_list(str(path)) else coco
        return yolo if path.suffix.lower() in ('.yaml', '.yml') else None
    if child(path, 'gtFine', 'leftImg8bit'):
        return cityscapes
    if child(path, 'config.json', 'config_v1.2.json', 'config_v2.0.json') and child(
        path, 'training', 'validation'
    ):
        return vistas
    if child(path, *yolo.SETTINGS_FILES) or child(path / 'images', 'train'):
        return yolo
    if child(child(path, 'training') or path, 'label_2', 'image_2'):
        return kitti
    return voc if voc.find_roots(str(path)) else None


def _by_label_files(path: Path) -> ModuleType:
    files = walk(path, ('.xml', '.txt', '.json'))
    if any(file.lower().endswith('.xml') for file in files):
        return voc
    texts = (
        f
        for f in files
        if f.lower().endswith('.txt') and not Path(f).name.lower().startswith(('readme', 'licen', 'classes'))
    )
    first = next((columns for file in texts for _, columns in rows(file) if len(columns) > 4), None)
    if first:
        return kitti if len(first) > kitti.NUMBERS and first[0][0].isalpha() else yolo
    whole = path.absolute()
    if any(folder.name == 'images' and child(folder.parent, 'labels') for folder in (whole, whole.parent)):
        return yolo
    hint = next((f' Did you mean {file}?' for file in files if file.lower().endswith('.json')), '')
    raise InputError(f'{path}: no labels found. Give {_KNOWN}.{hint}')


def _reader(spec: Spec) -> ModuleType | None:
    path = Path(spec.path)
    for place in filter(None, (spec.path, spec.image_root)):
        if not os.path.exists(place):
            raise missing(place, spec.official)
    if spec.format is None:
        return _by_layout(path)
    if spec.format not in _FORMATS:
        raise InputError(f'{path}: there is no format {spec.format!r}. {did_you_mean(spec.format, _FORMATS)}')
    return _FORMATS[spec.format]


def _not_empty(spec: Spec, images: ImageSet) -> ImageSet:
    if len(images):
        return images
    if spec.official:
        raise missing(spec.path, spec.official)
    raise InputError(f'{images.title} holds no images. mmda reads {", ".join(SUFFIXES)}.')


def read_labelled(spec: Spec) -> ImageSet:
    """Images and boxes as the label files give them, not yet checked."""
    reader = _reader(spec)
    return _not_empty(spec, (reader or _by_label_files(Path(spec.path))).read(spec))


def read_unlabelled(spec: Spec) -> ImageSet:
    """The images alone, of a data set, a folder or a single file. Labels neither add nor remove one."""
    reader = _reader(spec)
    if reader:
        return _not_empty(spec, reader.list_images(spec))
    if os.path.isfile(spec.path):
        return ImageSet.unlabelled(spec.path, [spec.path])
    chosen = choose(spec, walk(spec.path))
    images = ImageSet.unlabelled(chosen.title, chosen.files)
    return _not_empty(
        spec, images.noting('images left out because of their file type', walk(spec.path, _OTHER_IMAGES))
    )
