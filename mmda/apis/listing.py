"""The files that ``predict`` is given, and the names that they get in its output."""

import glob
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from mmda import images, video
from mmda.errors import InputError
from mmda.progress import say
from mmda.readers import coco
from mmda.readers.disk import walk
from mmda.readers.formats import is_json_list, read_unlabelled
from mmda.readers.predictions import relative_names
from mmda.readers.spec import Spec


class Listing(NamedTuple):
    """I images and V videos. ``files`` are the places of their outputs, within an output folder."""

    images: list[str]  # [I] paths
    names: list[str]  # [I] a COCO file's own, so that results join with it, or else from the paths
    ids: Mapping[str, object]  # by name, if that file has an id for each
    files: list[str]  # [I]
    videos: list[str]  # [V] paths
    video_files: list[str]  # [V]


def expand(specs: Sequence[Spec]) -> list[Spec]:
    """With each pattern replaced by the images and videos that it matches. A real name is no pattern."""
    found = []
    for spec in specs:
        if os.path.exists(spec.path) or not glob.has_magic(spec.path):
            found.append(spec)
            continue
        matches = sorted(glob.glob(spec.path, recursive=True))
        if not (
            files := [file for file in matches if file.lower().endswith(images.SUFFIXES + video.SUFFIXES)]
        ):
            raise InputError(f'{spec.path} matches no image or video. Check the pattern.')
        found += [replace(spec, path=file) for file in files]
    return found


def _split(spec: Spec) -> tuple[list[str], list[str]]:
    """The images and the videos at one path."""
    if os.path.isfile(spec.path) and spec.path.lower().endswith(video.SUFFIXES):
        return [], [spec.path]
    videos = walk(spec.path, video.SUFFIXES) if os.path.isdir(spec.path) else []
    if videos and not walk(spec.path):
        return [], videos
    found = read_unlabelled(spec)
    for note in found.notes:
        say(f'Note: {note}')
    return found.paths, videos


def list_inputs(specs: Sequence[Spec]) -> Listing:
    """No image is opened, and no label is read."""
    stills, videos = (
        sorted({path for own in kind for path in own})
        for kind in zip(*map(_split, expand(specs)), strict=True)
    )
    only = specs[0].path if len(specs) == 1 else ''
    start = only if os.path.isdir(only) else None
    names, ids = relative_names(stills, start) if stills else [], {}
    if only.lower().endswith('.json') and not is_json_list(only):
        listing = coco.read_listing(only)
        entries = dict(zip(coco.image_paths(specs[0], listing), listing, strict=True))
        names, ids = (
            [entries[path].file_name for path in stills],
            {entries[p].file_name: entries[p].id for p in stills},
        )
        ids = ids if len({*ids.values()} - {None}) == len(stills) else {}
    files, video_files = (relative_names(paths) if paths else [] for paths in (stills, videos))
    return Listing(stills, names, ids, files, videos, video_files)
