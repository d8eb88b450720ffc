"""Matching classes by name across data sets."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches

import numpy as np

from mmda.errors import InputError, did_you_mean
from mmda.readers.disk import fold
from mmda.records import ANY_CLASS, ImageSet

ClassMap = Mapping[str, str | None]

MAX_CLASSES = 5000
_DROP = -2
# Names that the common data sets use for one thing, and that spelling does not give away.
_SYNONYMS = (
    {'motorbike', 'motorcycle', 'motor'},
    {'bike', 'bicycle'},
    {'person', 'pedestrian', 'people'},
    {'aeroplane', 'airplane'},
    {'sofa', 'couch'},
    {'tvmonitor', 'tv'},
)


def _near_miss(name: str, others: Iterable[str]) -> str | None:
    """The one of ``others`` that is probably another word or spelling for ``name``."""
    key = fold(name)
    digits = [c for c in key if c.isdigit()]  # "grade 1" and "grade 2" differ on purpose
    choices = {fold(other): other for other in others if [c for c in other if c.isdigit()] == digits}
    near = [word for group in _SYNONYMS if key in group for word in sorted(group) if word in choices]
    return next((choices[word] for word in near or get_close_matches(key, choices, 1, 0.8)), None)


def map_option(old: str, new: str) -> str:
    return f'--class-map {shlex.quote(f"{old}={new}")}'


def _relabel(images: ImageSet, names: Sequence[str | None], classes: Sequence[str]) -> ImageSet:
    """Give class i the name ``names[i]``, and drop its boxes unless that is one of ``classes``."""
    position = {fold(name): label for label, name in enumerate(classes)}
    table = np.array([*(position.get(fold(name or ''), _DROP) for name in names), ANY_CLASS])
    labels = table[images.labels]
    dropped = [images.classes[label] for label in np.unique(images.labels[labels == _DROP])]
    images = images.noting_boxes(f'boxes dropped with their classes ({", ".join(dropped)})', labels == _DROP)
    return replace(images, classes=tuple(classes), labels=labels).keep_boxes(labels != _DROP)


def distinct(names: Iterable[str | None]) -> tuple[str, ...]:
    """Each name once, in its first spelling."""
    first: dict[str, str] = {}
    for name in filter(None, names):
        first.setdefault(fold(name), ' '.join(name.split()))
    return tuple(first.values())


def rename(sets: Sequence[ImageSet], class_map: ClassMap, must_apply: bool = True) -> list[ImageSet]:
    """Apply ``class_map``, in which an empty name drops a class, and merge spellings of one name."""
    for images in sets:
        if len(images.classes) > MAX_CLASSES:
            raise InputError(
                f'{images.title} has {len(images.classes)} classes, over the limit of {MAX_CLASSES}.'
            )
        if not all(map(fold, images.classes)):
            raise InputError(f'{images.title} has a class without a name. Name it.')
    known = {fold(name): name for images in sets for name in images.classes}
    for name in class_map if must_apply else ():
        if fold(name) not in known:
            raise InputError(
                f'The class map names {name!r}, which no label file has. {did_you_mean(name, known.values())}'
            )
    mapping = {fold(old): new for old, new in class_map.items()}
    names = [[mapping.get(fold(name), name) for name in images.classes] for images in sets]
    return [_relabel(images, new, distinct(new)) for images, new in zip(sets, names, strict=True)]


def _used(images: ImageSet) -> list[str]:
    return [images.classes[label] for label in np.unique(images.labels) if label != ANY_CLASS]


def _lacking(images: ImageSet, classes: Iterable[str]) -> list[str]:
    used = set(map(fold, _used(images)))
    return [name for name in classes if fold(name) not in used]


def union(sets: Sequence[ImageSet], class_map: ClassMap) -> tuple[str, ...]:
    """The classes of all ``sets``. Raises where two of them seem to have different names for one class."""
    settled = {fold(name) for name in class_map}
    for position, images in enumerate(sets):
        for earlier in sets[:position]:
            for name in _lacking(earlier, _used(images)):
                near = _near_miss(name, _lacking(images, _used(earlier)))
                if near and not settled & {fold(name), fold(near)}:
                    raise InputError(
                        f'{images.title} has {name!r} where {earlier.title} has {near!r}. Merge them with '
                        f'{map_option(name, near)}, or keep both with {map_option(name, name)}.'
                    )
    return distinct(name for images in sets for name in images.classes)


def align(images: ImageSet, classes: Sequence[str], drop_others: bool) -> ImageSet:
    """Number the boxes by ``classes``. Any other class raises, or with ``drop_others`` only a near miss."""
    wanted = set(map(fold, classes))
    for name in _used(images):
        if fold(name) in wanted:
            continue
        near = _near_miss(name, _lacking(images, classes))
        if near or not drop_others:
            shown = ', '.join(classes[:12]) + (', ...' if len(classes) > 12 else '')
            guess = f'Did you mean {near!r}? ' if near else ''
            raise InputError(
                f"{images.title} has the class {name!r}, which is not among the detector's ({shown}). {guess}"
                f'Rename it with {map_option(name, near or "NAME")}, or drop it with {map_option(name, "")}.'
            )
    return _relabel(images, images.classes, classes)
