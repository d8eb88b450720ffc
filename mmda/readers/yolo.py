"""YOLO text labels, through a ``data.yaml`` or from a folder."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from mmda.errors import InputError
from mmda.files import read_text
from mmda.progress import track
from mmda.readers.collect import Collector, number, rows
from mmda.readers.disk import child, locate, walk
from mmda.readers.spec import Spec
from mmda.readers.splits import DEFAULT_SPLITS, REPEATED, Chosen, choose
from mmda.readers.validation import image_sizes
from mmda.records import ImageSet

SETTINGS_FILES = ('data.yaml', 'data.yml', 'dataset.yaml', 'dataset.yml')
NAME_FILES = ('classes.txt', 'obj.names', 'classes.names')
_MAX_SETTINGS_BYTES = 1 << 20


def _settings(file: Path) -> dict[str, Any]:
    try:  # this loader builds only text, lists and dicts, so a class called "no" keeps its name
        settings = yaml.load(read_text(file, _MAX_SETTINGS_BYTES), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(
            f'{file}: not readable YAML ({" ".join(str(error).split())[:160]}). Correct it.'
        ) from None
    if not isinstance(settings, dict):
        raise InputError(f'{file}: not a YOLO data file, which has "train", "val" and "names".')
    return settings


def _texts(value: Any, file: Path, key: str) -> list[str]:
    values = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str) for item in values):
        raise InputError(f'{file}: "{key}" must be text or a list of texts.')
    return values


def _listed(file: Path, settings: dict[str, Any], key: str) -> list[str]:
    """The images of one split of a data file."""
    bases = [file.parent / base for base in (*_texts(settings.get('path', ''), file, 'path'), '')]
    images = []
    for entry in _texts(settings[key], file, key):
        entry = entry.replace('\\', '/')
        # Roboflow writes "../train/images" for a folder beside the file.
        places = [base / name for name in (entry.removeprefix('../'), entry) for base in bases]
        place = next((os.path.normpath(place) for place in places if place.exists()), None)
        if place is None:
            raise InputError(f'{file}: "{key}" names {entry}, which is not there. Correct it, or "path".')
        if os.path.isdir(place):
            images += walk(place)
        else:
            lines = [line.strip() for line in read_text(place).splitlines() if line.strip()]
            images += locate(lines, [os.path.dirname(place), *bases])
    return images


def _choose(spec: Spec) -> Chosen:
    path = Path(spec.path)
    file = path if path.is_file() else child(path, *SETTINGS_FILES)
    named = [spec.split] if spec.split else DEFAULT_SPLITS[spec.role]
    if file:
        settings = _settings(file)
        splits = [
            key for key in ('train', 'val', 'valid', 'test') if settings.get(key) not in (None, '', 'null')
        ]
        if split := next((name for name in named if name in splits), None):
            return Chosen(_listed(file, settings, split), f'{spec.path} ({split})', [])
        everything = {image for key in splits for image in _listed(file, settings, key)}
        return choose(spec, sorted(everything) or walk(file.parent))
    if folder := child(path / 'images', *named) or child(path, *named):
        return Chosen(walk(folder), f'{spec.path} ({folder.name})', [])
    return choose(spec, walk(spec.image_root or path) or walk(_swap(path / '_', 'labels', 'images').parent))


def _swap(path: Path, old: str, new: str) -> Path:
    """``path`` with its last folder called ``old`` renamed."""
    parts = list(path.parts)
    if old in parts[:-1]:
        parts[len(parts) - 2 - parts[-2::-1].index(old)] = new
    return Path(*parts)


def list_images(spec: Spec) -> ImageSet:
    chosen = _choose(spec)
    return ImageSet.unlabelled(chosen.title, chosen.files)


def _names(spec: Spec, label_folder: Path) -> tuple[dict[int, str], bool]:
    """Class names by id, and whether rows end in key points. A data file wins over a list of names."""
    path = Path(spec.path).absolute()
    folders = [path, *path.parents[:2]]
    file = path if path.is_file() else next(filter(None, (child(f, *SETTINGS_FILES) for f in folders)), None)
    if file:
        settings = _settings(file)
        names = settings.get('names')
        if not isinstance(names, list | dict):
            raise InputError(f'{file}: "names" must list the classes, as in names: [car, person].')
        keys = (
            [int(number(key, f'{file}, "names"')) for key in names]
            if isinstance(names, dict)
            else range(len(names))
        )
        values = _texts(list(names.values()) if isinstance(names, dict) else names, file, 'names')
        return dict(sorted(zip(keys, values, strict=True))), 'kpt_shape' in settings
    for folder in (path, label_folder, label_folder.parent, *folders):
        if file := child(folder, *NAME_FILES):
            return dict(enumerate(line.strip() for line in read_text(file).strip().splitlines())), False
    raise InputError(
        f'{spec.path} has YOLO labels but no class names. Add a classes.txt with one name per line.'
    )


def _corners(values: list[float], where: str) -> tuple[float, ...]:
    """A box or a polygon, as corners in shares of the image."""
    if max(map(abs, values), default=0) > 2:
        raise InputError(
            f"{where}: YOLO coordinates are shares of the image, 0 to 1. Divide these by the image's size."
        )
    if len(values) in (4, 5):  # a fifth is a confidence
        x, y, width, height = values[:4]
        return x - width / 2, y - height / 2, x + width / 2, y + height / 2
    if len(values) < 6 or len(values) % 2:
        raise InputError(f'{where}: expected "class x y width height" or a polygon, separated by spaces.')
    return min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])


def read(spec: Spec) -> ImageSet:
    chosen = _choose(spec)
    texts = [Path(image).with_suffix('.txt') for image in chosen.files]
    layouts = [[_swap(text, 'images', 'labels') for text in texts], texts]
    if spec.image_root:
        layouts.append([Path(spec.path, os.path.relpath(text, spec.image_root)) for text in texts])
    label_files = max(
        (locate(list(map(str, layout)), ['']) for layout in layouts),
        key=lambda files: sum(map(os.path.isfile, files)),
    )
    present = list(map(os.path.isfile, label_files))
    if not any(present):
        raise InputError(
            f'{chosen.title}: no image has a label file. YOLO keeps images/a.jpg with labels/a.txt.'
        )
    names, has_points = _names(spec, Path(label_files[present.index(True)]).parent)
    collector = Collector(filter(None, names.values()))
    for image, file, labelled in track(
        zip(chosen.files, label_files, present, strict=True), 'Reading labels', len(present)
    ):
        collector.image(image)
        for where, (label, *values) in rows(file) if labelled else ():
            name = names.get(number(label, where))  # type: ignore[call-overload]
            if not name:
                raise InputError(
                    f'{where}: class {label} has no name. There are {len(names)} names, counted from 0.'
                )
            collector.box(
                name, _corners([number(value, where) for value in values[: 4 if has_points else None]], where)
            )
    images = collector.finish(chosen.title).noting(REPEATED, chosen.repeated)
    images = replace(images, xyxy=images.xyxy * np.tile(image_sizes(images.paths)[images.owners, ::-1], 2))
    empty = [image for image, labelled in zip(chosen.files, present, strict=True) if not labelled]
    return images.noting('images without a label file, taken to show no objects', empty)
