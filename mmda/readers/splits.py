"""Choosing part of a data set by a VOC-style list of ids."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mmda.errors import InputError
from mmda.files import read_text
from mmda.readers.disk import child, fold, stem
from mmda.readers.spec import Spec

DEFAULT_SPLITS = {'train': ('train', 'trainval'), 'val': ('val', 'valid', 'test'), 'all': ()}
REPEATED = 'ids that the split lists twice, used once'


class Chosen(NamedTuple):
    """The files of a split."""

    files: list[str]
    title: str
    repeated: list[str]


def choose(spec: Spec, files: Sequence[str], lists: Path | None = None) -> Chosen:
    """Those of ``files`` that the split of ``spec`` names. ``lists`` is the data set's folder of id lists.

    The splits ``first80`` and ``last20`` need no list: they cut the ids in the order of their SHA-256.
    """
    if spec.split in ('first80', 'last20'):
        ordered = sorted(files, key=lambda file: hashlib.sha256(os.fsencode(stem(file))).digest())
        cut = len(ordered) * 4 // 5
        return Chosen(
            sorted(ordered[:cut] if spec.split == 'first80' else ordered[cut:]),
            f'{spec.path} ({spec.split})',
            [],
        )
    listing = _find_list(spec, lists)
    if listing is None:
        return Chosen(list(files), spec.path, [])
    by_id = defaultdict(list)
    for file in files:
        by_id[stem(file)].append(file)
    ids: set[str] = set()
    repeated = []
    for number, line in enumerate(read_text(listing).splitlines(), 1):
        if not (line := line.strip()):
            continue
        name = re.sub(r'\s+-?[01]$', '', line).replace('\\', '/')  # per-class lists have a flag column
        found = next((key for key in (fold(line), fold(name), stem(name)) if key in by_id), None)
        if found is None:
            raise InputError(
                f'{listing}, line {number}: {spec.path} has no file for {line!r}. '
                'Remove the line or add the file.'
            )
        if found in ids:
            repeated.append(repr(line))
        ids.add(found)
    if not ids:
        raise InputError(f'{listing} is empty. It must list one image id per line.')
    return Chosen(
        sorted(file for key in ids for file in by_id[key]), f'{spec.path} ({listing.name})', repeated
    )


def _find_list(spec: Spec, lists: Path | None) -> Path | None:
    if spec.split and os.path.isfile(spec.split):
        return Path(spec.split)
    if spec.split == 'all':
        return None
    names = (spec.split,) if spec.split else DEFAULT_SPLITS[spec.role]
    found = child(lists, *(f'{name}.txt' for name in names)) if lists else None
    if spec.split and not found:
        raise InputError(f'{spec.split}: no such id list, and {spec.path} has no split of that name.')
    return found
