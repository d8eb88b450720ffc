"""Gathers images and boxes one at a time into an :class:`~mmda.records.ImageSet`."""

import math
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from mmda.errors import InputError
from mmda.files import read_text
from mmda.records import ANY_CLASS, ImageSet, Kind

_THOUSANDS = re.compile(r'-?[1-9]\d{0,2},\d{3}')


def number(text: str | None, where: str) -> float:
    """A finite number, written with a decimal point or an unambiguous decimal comma."""
    text = (text or '').strip()
    try:
        value = math.nan if _THOUSANDS.fullmatch(text) else float(text.replace(',', '.'))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f'{where}: {text[:40]!r} is not a plain number. Write it like 1234.5.')
    return value


def rows(path: str) -> Iterator[tuple[str, list[str]]]:
    """The place and the columns of each line that is not blank or a comment."""
    for line_number, line in enumerate(read_text(path).splitlines(), 1):
        if (columns := line.split()) and not columns[0].startswith('#'):
            yield f'{path}, line {line_number}', columns


def whole_sizes(declared: Sequence[Any]) -> np.ndarray:
    """Declared heights and widths as [I, 2] whole pixels. One that makes no sense counts as not given."""
    sizes = np.array(declared, float).reshape(-1, 2)
    return np.where((sizes > 0) & (sizes < 2**31), sizes, 0).round().astype(np.int64)


class Collector:
    """With ``classes`` their order is kept; otherwise the names that turn up are sorted."""

    def __init__(self, classes: Iterable[str] = ()) -> None:
        self._classes = {name: label for label, name in enumerate(dict.fromkeys(classes))}
        self._ordered = bool(self._classes)
        self._paths: list[str] = []
        self._sizes, self._boxes = array('d'), array('d')

    def image(self, path: str, height: float = 0, width: float = 0) -> None:
        """Start an image. Its declared size, if any, is later checked against the file."""
        self._paths.append(path)
        self._sizes.extend((height, width))

    def box(self, name: str | None, xyxy: Sequence[float], kind: Kind = Kind.PLAIN) -> None:
        """Add a box to the latest image. ``None`` names a region that covers every class."""
        label = ANY_CLASS if name is None else self._classes.setdefault(name, len(self._classes))
        self._boxes.extend((len(self._paths) - 1, label, kind, *xyxy))

    def finish(self, title: str) -> ImageSet:
        """All that was added."""
        classes = tuple(self._classes if self._ordered else sorted(self._classes, key=str.casefold))
        position = {name: label for label, name in enumerate(classes)}
        relabel = np.array([*map(position.get, self._classes), ANY_CLASS])
        boxes = np.array(self._boxes).reshape(-1, 7)
        owners, labels, kinds = boxes[:, :3].T.astype(np.int64)
        sizes = whole_sizes(self._sizes)
        return ImageSet(
            title,
            self._paths,
            sizes,
            classes,
            owners,
            boxes[:, 3:].copy(),
            relabel[labels],
            kinds.astype(np.int8),
        )
