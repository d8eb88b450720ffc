"""What every reader produces, and what training and scoring consume.

Boxes are (x1, y1, x2, y2) in pixels of the upright image at its stored size. An image spans 0 to its
width, so a box's width is x2 - x1.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np

ANY_CLASS = -1  # the label of a region in which no class is scored
IGNORED = -1  # the label of a pixel that is neither trained on nor scored


class Kind(IntEnum):
    """Only plain boxes are trained on. Finding either other kind is neither right nor wrong."""

    PLAIN = 0
    DIFFICULT = 1  # one object
    CROWD = 2  # a region with any number of objects


class Detections(NamedTuple):
    """N scored boxes."""

    owners: np.ndarray  # [N] the position of each box's image in its ImageSet
    xyxy: np.ndarray  # [N, 4]
    labels: np.ndarray  # [N]
    scores: np.ndarray  # [N] in 0..1

    @classmethod
    def join(cls, parts: Sequence[Sequence[np.ndarray]]) -> 'Detections':
        """One or more parts, end to end."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def above(self, score: float) -> 'Detections':
        """Those of that score or more."""
        return Detections(*(column[self.scores >= score] for column in self))


class _Noted:
    title: str
    notes: tuple[str, ...]

    def noting(self, what: str, examples: Any, count: int | None = None) -> Self:
        """With a note that ``what`` applied to ``examples``, or to ``count`` things like them, if to any."""
        if not len(examples):
            return self
        note = f'{self.title}: {what}: {count or len(examples)} (first: {examples[0]}).'
        return replace(self, notes=(*self.notes, note))  # type: ignore[type-var]


@dataclass(frozen=True, eq=False)
class ImageSet(_Noted):
    """I images and their N boxes, as flat arrays. An unlabelled set has no classes and no boxes."""

    title: str  # where it was read from, for messages and reports
    paths: list[str]  # [I]
    sizes: np.ndarray  # [I, 2] height and width; 0 where not known yet
    classes: tuple[str, ...] = ()
    owners: np.ndarray = field(default_factory=partial(np.zeros, 0, np.int64))  # [N] each box's image
    xyxy: np.ndarray = field(default_factory=partial(np.zeros, (0, 4)))  # [N, 4]
    labels: np.ndarray = field(default_factory=partial(np.zeros, 0, np.int64))  # [N] index into classes
    kinds: np.ndarray = field(default_factory=partial(np.zeros, 0, np.int8))  # [N] Kind
    digests: np.ndarray = field(default_factory=partial(np.zeros, 0, np.int64))  # [I] once decoded
    notes: tuple[str, ...] = ()  # what was dropped or repaired, and why
    faults: tuple[str, ...] = ()  # images that cannot be used; they are no longer in the set

    @classmethod
    def unlabelled(cls, title: str, paths: Sequence[str]) -> 'ImageSet':
        """Images alone, in the order of their paths, so that no label file can influence it."""
        unique = sorted(set(paths))
        return cls(title, unique, np.zeros((len(unique), 2), np.int64))

    @classmethod
    def join(cls, parts: Sequence['ImageSet']) -> 'ImageSet':
        """Sets with the same classes, end to end."""
        starts = np.cumsum([0, *map(len, parts[:-1])])
        arrays = ('sizes', 'xyxy', 'labels', 'kinds', 'digests')
        return cls(
            title=' + '.join(part.title for part in parts),
            paths=[path for part in parts for path in part.paths],
            classes=parts[0].classes,
            owners=np.concatenate([part.owners + start for part, start in zip(parts, starts, strict=True)]),
            notes=tuple(note for part in parts for note in part.notes),
            faults=tuple(fault for part in parts for fault in part.faults),
            **{name: np.concatenate([getattr(part, name) for part in parts]) for name in arrays},
        )

    def __len__(self) -> int:
        return len(self.paths)

    def counts(self) -> np.ndarray:
        """Plain boxes per class."""
        return np.bincount(self.labels[self.kinds == Kind.PLAIN], minlength=len(self.classes))

    def images_per_class(self) -> np.ndarray:
        """Per class, the number of images with a plain box of it."""
        pairs = np.unique((self.labels * len(self) + self.owners)[self.kinds == Kind.PLAIN])
        return np.bincount(pairs // max(len(self), 1), minlength=len(self.classes))

    def keep_boxes(self, which: np.ndarray) -> 'ImageSet':
        """The boxes at an [N] mask, or at a list of positions."""
        owners, xyxy, labels, kinds = (a[which] for a in (self.owners, self.xyxy, self.labels, self.kinds))
        return replace(self, owners=owners, xyxy=xyxy, labels=labels, kinds=kinds)

    def keep_images(self, mask: np.ndarray) -> 'ImageSet':
        """The images at an [I] mask, with their boxes."""
        if mask.all():
            return self
        kept = self.keep_boxes(mask[self.owners])
        return replace(
            kept,
            paths=[path for path, keep in zip(self.paths, mask, strict=True) if keep],
            sizes=self.sizes[mask],
            digests=self.digests[mask] if len(self.digests) else self.digests,
            owners=(np.cumsum(mask) - 1)[kept.owners],
        )

    def noting_boxes(self, what: str, mask: np.ndarray) -> 'ImageSet':
        """With a note that ``what`` applied to the boxes at an [N] mask."""
        return self.noting(what, [f'in {self.paths[i]}' for i in self.owners[mask][:1]], int(mask.sum()))


@dataclass(frozen=True, eq=False)
class Examples(_Noted):
    """I inputs for classification or segmentation. Labels are stored values, which ``meanings`` names."""

    title: str
    names: np.ndarray  # [I] each image's file, or else its place in an array
    digests: np.ndarray  # [I] of the pixels
    arrays: np.ndarray | None = None  # [I] arrays, for inputs that have no files
    values: np.ndarray | None = None  # [I] for classification
    meanings: Mapping[int, str] = field(default_factory=dict)  # a value that is not here is ignored
    masks: np.ndarray | None = None  # [I] files of values, for segmentation
    first_channel: bool = False  # whether masks hold other things in further channels
    classes: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.names)

    @property
    def paths(self) -> np.ndarray:
        """The names, as an ``ImageSet`` calls them."""
        return self.names

    def keep_images(self, which: np.ndarray) -> 'Examples':
        """The examples at an [I] mask, or at a list of positions."""
        columns = {key: getattr(self, key) for key in ('names', 'digests', 'arrays', 'values', 'masks')}
        return replace(self, **{key: column[which] for key, column in columns.items() if column is not None})

    @cached_property
    def _labels(self) -> dict[int, int]:
        position = {name: label for label, name in enumerate(self.classes)}
        return {value: position[name] for value, name in self.meanings.items()}

    def lookup(self, values: np.ndarray) -> np.ndarray:
        """The int16 index into ``classes`` of each stored value, or ``IGNORED``."""
        if self.masks is None:
            return np.array([self._labels[value] for value in values.tolist()], np.int16)
        table = np.full(1 << 16, IGNORED, np.int16)
        table[list(self._labels)] = list(self._labels.values())
        return table.take(values)
