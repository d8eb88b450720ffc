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


def later_data_sets(
    paths: Paths | None,
    own_root: PathLike | None,
    shared_root: PathLike | None,
    split: PathLike | None = None,
) -> list[dict[str, Any]]:
    """The same for the target or validation data, which share the source's image root if they are JSON files.

    A folder has images of its own, and the source's must not take their place.
    """
    return [
        spec
        for entry in data_sets(paths)
        for spec in data_sets(
            entry['path'],
            own_root or (shared_root if entry['path'].lower().endswith('.json') else None),
            split,
        )
    ]
