"""BDD100K detection labels: one JSON list of frames."""

import os
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from mmda.files import read_json
from mmda.readers.collect import Collector
from mmda.readers.disk import locate
from mmda.readers.spec import Spec
from mmda.readers.splits import REPEATED, choose
from mmda.records import ImageSet, Kind

_SIZE = 720, 1280  # of every BDD100K frame
_SHAPE = 'a BDD100K label file'


class _Box(Struct, gc=False):
    x1: float
    y1: float
    x2: float
    y2: float


class _Attributes(Struct, gc=False):
    crowd: bool | None = False


class _Label(Struct, gc=False):
    category: str
    box2d: _Box | None = None  # lanes and drivable areas have none
    attributes: _Attributes | None = None


class _Named(Struct, gc=False):
    name: str


class _Frame(_Named, gc=False):
    labels: list[_Label] | None = None


def _paths(spec: Spec, frames: Sequence[_Named]) -> list[str]:
    here = Path(spec.path).parent
    splits = ('100k/train', '100k/val', '100k/test', 'train', 'val', '')
    near = [here / up / 'images' / split for up in ('', '..', '../..') for split in splits]
    return locate([frame.name for frame in frames], [spec.image_root] if spec.image_root else [here, *near])


def list_images(spec: Spec) -> ImageSet:
    chosen = choose(spec, _paths(spec, read_json(spec.path, list[_Named], _SHAPE)))
    return ImageSet.unlabelled(chosen.title, chosen.files)


def read(spec: Spec) -> ImageSet:
    frames = read_json(spec.path, list[_Frame], _SHAPE)
    paths = _paths(spec, frames)
    chosen, collector = choose(spec, paths), Collector()
    wanted = set(chosen.files)
    for frame, path in zip(frames, paths, strict=True):
        if path not in wanted:
            continue
        collector.image(path, *(() if os.path.exists(path) else _SIZE))
        for label in frame.labels or ():
            if box := label.box2d:
                kind = Kind.CROWD if label.attributes and label.attributes.crowd else Kind.PLAIN
                # The publisher's toolkit counts the far corner's pixel as inside the box.
                collector.box(label.category, (box.x1, box.y1, box.x2 + 1, box.y2 + 1), kind)
    return collector.finish(chosen.title).noting(REPEATED, chosen.repeated)
