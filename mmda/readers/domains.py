"""From a config's ``data`` section to the checked source, target and validation sets of a run."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

import numpy as np

from mmda.errors import InputError
from mmda.readers.classes import align, rename, union
from mmda.readers.formats import read_labelled, read_unlabelled
from mmda.readers.spec import Spec, parse_specs
from mmda.readers.validation import check_box_counts, check_images, repair_boxes, require_usable
from mmda.records import Examples, ImageSet

S = TypeVar('S', ImageSet, Examples)


@dataclass(frozen=True)
class Data:
    """The ``data`` section of a config. Each set is a path, a dict of ``Spec`` fields, or a list of those."""

    task: Literal['detection', 'classification', 'segmentation', 'points'] = 'detection'
    source: Any = None
    target: Any = None
    target_labelled: Any = None  # a few target images whose labels are trained on
    val: Any = None
    root: str = ''  # where relative paths start
    classes: list[str] | None = None  # by default the source's; if given, other classes are dropped
    class_map: dict[str, str | None] = field(
        default_factory=dict
    )  # old name to new name, or to None to drop it
    scale: tuple[int, int] = (
        1200,
        600,
    )  # pixels: the long and short side to fit; outside detection, width and height
    crop: float | None = None  # classification: keep the middle square of this share of the short side
    metric: str = 'coco'
    protocol: str | None = None  # the benchmark's name

    def specs(self, domain: str) -> list[Spec]:
        """The data sets of ``'source'``, ``'target'``, ``'target_labelled'`` or ``'val'``."""
        return parse_specs(getattr(self, domain), self.root, 'val' if domain == 'val' else 'train')


@dataclass(frozen=True)
class Domains:
    """The data of a run."""

    sets: dict[str, ImageSet]  # by domain, as far as they were asked for and given
    classes: tuple[str, ...]
    caveats: tuple[str, ...]  # why a score on this data is not what its protocol's name promises

    def summary(self) -> list[str]:
        """A line per domain, then what was dropped or repaired, then the caveats."""
        lines = []
        for domain, images in self.sets.items():
            boxes = f'{images.counts().sum()} boxes' if images.classes else 'no labels read'
            title = domain.capitalize().replace('_', ', ')
            lines.append(f'{title}: {len(images)} images, {boxes}, from {images.title}')
        lines += [f'Note: {note}' for images in self.sets.values() for note in images.notes]
        return lines + [f'Warning: {caveat}' for caveat in self.caveats]

    def require_usable(self) -> None:
        """Raise if an image cannot be used, or a labelled set has nothing to learn or score."""
        for images in self.sets.values():
            require_usable(images)
            if images.classes and not images.counts().any():
                raise InputError(f'{images.title} has no usable boxes. `mmda check` shows what was dropped.')


def load(spec: Spec, labelled: bool = True, need_pixels: bool = True) -> ImageSet:
    """One data set, checked and repaired, with the class names that its files use."""
    if spec.limit:
        raise InputError(f'{spec.path}: detection has no limit. List the images to use in a split.')
    images = read_labelled(spec) if labelled else read_unlabelled(spec)
    if labelled and not images.classes:
        raise InputError(f'{images.title} has no boxes. Give a labelled data set.')
    check_box_counts(images)
    return repair_boxes(check_images(images, need_pixels))


def load_domains(
    data: Data,
    labelled: Collection[str],
    unlabelled: Collection[str] = (),
    classes: Sequence[str] | None = None,
) -> Domains:
    """Read the domains that are named. The labels of an ``unlabelled`` one are never opened.

    ``classes`` are those of a trained detector. Without them or ``data.classes``, the source gives them.
    """
    classes = data.classes or classes
    if not classes:
        labelled = {'source', *labelled}
    parts: list[tuple[str, ImageSet]] = []
    caveats = []
    for domain in ('source', 'target', 'target_labelled', 'val'):
        if domain not in (*labelled, *unlabelled):
            continue
        if domain != 'val' and not data.specs(domain):
            raise InputError(f'data.{domain} is not set. Give the path of the {domain} data.')
        for spec in data.specs(domain):
            parts.append((domain, images := load(spec, domain in labelled)))
            if spec.images not in (None, count := len(images) + len(images.faults)):
                caveats.append(f'{images.title} has {count} images, not the official {spec.images}.')

    # Where only some domains are read, a name in the map may belong to one of the others.
    complete = 'source' in labelled and 'val' in labelled
    renamed = rename([images for _, images in parts], data.class_map, must_apply=complete)
    parts = [(domain, images) for (domain, _), images in zip(parts, renamed, strict=True)]
    classes = tuple(classes or union([images for d, images in parts if d == 'source'], data.class_map))
    if not classes:
        raise InputError('The class map drops every class of the source. Keep at least one.')
    parts = [
        (d, align(images, classes, bool(data.classes)) if d in labelled else images) for d, images in parts
    ]
    sets = {domain: ImageSet.join([images for d, images in parts if d == domain]) for domain, _ in parts}
    caveats += keep_val_apart(sets)
    if 'target_labelled' in sets:
        caveats.append(f'The labels of {len(sets["target_labelled"])} target images are trained on.')
    return Domains(sets, classes, tuple(caveats))


def keep_val_apart(sets: dict[str, S]) -> list[str]:
    """Take the validation images out of labelled training sets, in place. Returns what could not be."""
    caveats = []
    for domain in sorted(sets.keys() - {'val'}) if 'val' in sets else ():
        images = sets[domain]
        shared = np.isin(images.digests, sets['val'].digests)
        paths = [images.paths[i] for i in np.flatnonzero(shared)]
        if not images.classes:
            sets[domain] = images.noting(
                'images that are also in the validation data, used without labels', paths
            )
        elif paths and shared.all():
            caveats.append(
                f'Every {domain} image is also in the validation data, so this is a score on training data.'
            )
        else:
            left_out = images.noting(
                'images left out of training because they are also in the validation data', paths
            )
            sets[domain] = left_out.keep_images(~shared)
    return caveats
