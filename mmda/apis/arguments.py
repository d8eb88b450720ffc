"""From the functions' path arguments to a config's ``data`` section."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from mmda.files import PathLike

Paths = PathLike | Sequence[PathLike]
Renames = Mapping[str, str | None] | None


def _absolute(path: PathLike) -> str:
    return os.path.abspath(os.path.expanduser(path))


def data_sets(
    paths: Paths | None, image_root: PathLike | None = None, split: PathLike | None = None
) -> list[dict[str, Any]]:
    """A ``Spec`` dict per path, with absolute paths, so that a saved config works from any folder."""
    options = {}
    if split:
        options['split'] = _absolute(split) if os.path.isfile(split) else os.fspath(split)
    if image_root:
        options['image_root'] = _absolute(image_root)
    listed = [] if paths is None else [paths] if isinstance(paths, str | os.PathLike) else paths
    return [{'path': _absolute(path), **options} for path in listed]


def data_section(
    source: Paths,
    target: Paths | None,
    val: Paths | None,
    class_map: Renames = None,
    split: PathLike | None = None,
    val_split: PathLike | None = None,
    image_root: PathLike | None = None,
    target_image_root: PathLike | None = None,
    val_image_root: PathLike | None = None,
) -> dict[str, Any]:
    """The data arguments of :func:`mmda.adapt`, as the fields of ``Data``."""
    targets, vals = data_sets(target, target_image_root), data_sets(val, val_image_root, val_split)
    for spec in (*targets, *vals):
        # A folder has images of its own, and the source's must not take their place.
        if image_root and spec['path'].lower().endswith('.json'):
            spec.setdefault('image_root', _absolute(image_root))
    return {
        'source': data_sets(source, image_root, split),
        'target': targets,
        'val': vals,
        'class_map': dict(class_map or {}),
    }
