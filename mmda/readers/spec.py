"""How a config or a command names one data set."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

from mmda.errors import InputError, did_you_mean

Role = Literal['train', 'val', 'all']


@dataclass(frozen=True)
class Spec:
    """One data set. In a config it is a path, or a dict of these fields."""

    path: str
    format: str | None = None  # recognised from the path by default
    split: str | None = None  # a split's name or an id list's path; by default the one that suits the role
    image_root: str | None = None  # where a label file's image names start; found by default
    official: str | None = None  # the public data set that this is, for advice when it is missing
    images: int | None = None  # how many images the protocol expects
    fog: float | str | None = None  # Cityscapes: a beta of Foggy Cityscapes, or 'all'
    groups: Literal['crowd', 'drop'] = 'crowd'  # Cityscapes and Vistas: what becomes of group regions
    version: str | None = None  # Vistas: 'v1.2' or 'v2.0'; by default the first of them that is present
    limit: int | None = None  # classification and segmentation: use only this many, chosen by their pixels
    rotation: float = 0  # two moons: in degrees
    role: Role = 'all'


def parse_specs(given: Any, root: str, role: Role) -> list[Spec]:
    """The specs in ``given`` (none, one or a list), with relative paths taken from ``root``."""
    if given is None:
        return []
    if isinstance(given, Sequence) and not isinstance(given, str):
        return [spec for item in given for spec in parse_specs(item, root, role)]
    options = dict(given) if isinstance(given, Mapping) else {'path': given}
    known = [field.name for field in fields(Spec)]
    for key in options.keys() - known:
        raise InputError(f'A data set has no option {key!r}. {did_you_mean(key, known)}')
    if not options.get('path'):
        raise InputError(f'The data set {given!r} has no path.')
    spec = Spec(**{'role': role, **options})
    if spec.groups not in ('crowd', 'drop'):
        raise InputError(f"groups is {spec.groups!r}; it must be 'crowd' or 'drop'.")

    if spec.limit is not None and not (isinstance(spec.limit, int) and spec.limit > 0):
        raise InputError(f'limit is {spec.limit!r}; it must be a whole number from 1.')

    def rooted(path: Any) -> str:
        return os.path.normpath(os.path.join(os.path.expanduser(root), os.path.expanduser(path)))

    split = spec.split and os.fspath(spec.split)
    if split and os.path.isfile(rooted(split)):
        split = rooted(split)
    return [
        replace(
            spec, path=rooted(spec.path), split=split, image_root=spec.image_root and rooted(spec.image_root)
        )
    ]
