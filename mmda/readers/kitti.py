"""KITTI object labels: a text file per image, with the 2D box in columns 5 to 8."""

from pathlib import Path

from mmda.errors import InputError
from mmda.progress import track
from mmda.readers.collect import Collector, number, rows
from mmda.readers.disk import ImagesByStem, child, fold, walk
from mmda.readers.spec import Spec
from mmda.readers.splits import REPEATED, choose
from mmda.records import ImageSet, Kind

NUMBERS = 14  # after the class name; a detector's output has a score as well


def _folder(spec: Spec, *names: str) -> Path:
    path = Path(spec.path)
    root = path.parent if path.name in ('label_2', 'labels') else child(path, 'training') or path
    return child(root, *names) or path


def _image_files(spec: Spec) -> list[str]:
    return walk(spec.image_root or _folder(spec, 'image_2', 'images'))


def list_images(spec: Spec) -> ImageSet:
    chosen = choose(spec, _image_files(spec), Path(spec.path, 'ImageSets'))
    return ImageSet.unlabelled(chosen.title, chosen.files)


def read(spec: Spec) -> ImageSet:
    chosen = choose(spec, walk(_folder(spec, 'label_2', 'labels'), ('.txt',)), Path(spec.path, 'ImageSets'))
    pairs, collector = ImagesByStem(_image_files(spec)), Collector()
    for file in track(chosen.files, 'Reading labels', len(chosen.files)):
        collector.image(pairs.of(file, '.png'))
        for where, (name, *values) in rows(file):
            if len(values) not in (NUMBERS, NUMBERS + 1):
                raise InputError(
                    f'{where}: expected a one-word class and {NUMBERS} numbers, separated by spaces.'
                )
            corners = [number(value, where) for value in values][3:7]
            if fold(name) == 'dontcare':
                collector.box(None, corners, Kind.CROWD)
            else:
                collector.box(name, corners)
    return collector.finish(chosen.title).noting(REPEATED, chosen.repeated)
