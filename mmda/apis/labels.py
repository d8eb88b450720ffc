"""Converting labels, and scoring saved predictions against them. Neither needs torch."""

import os
from pathlib import Path
from typing import Any

from mmda.apis.arguments import Renames, data_sets
from mmda.errors import InputError
from mmda.evaluation import scoring
from mmda.files import PathLike, write_json
from mmda.progress import say
from mmda.readers import coco
from mmda.readers.classes import rename
from mmda.readers.domains import load
from mmda.readers.predictions import read_predictions, relative_names
from mmda.readers.spec import Role, parse_specs
from mmda.readers.validation import require_usable
from mmda.records import ImageSet


def _labels(data: PathLike, image_root: PathLike | None, split: PathLike | None, role: Role) -> ImageSet:
    (spec,) = parse_specs(data_sets(data, image_root, split), '', role)
    images = load(spec, need_pixels=False)
    require_usable(images)
    return images


def _refuse_overwriting(out: PathLike | None, *inputs: PathLike) -> None:
    if out and os.path.realpath(out) in map(os.path.realpath, inputs):
        raise InputError(f'{out} is an input of this command. Choose another --out.')


def convert(
    data: PathLike,
    out: PathLike,
    *,
    split: PathLike | None = None,
    class_map: Renames = None,
    image_root: PathLike | None = None,
) -> ImageSet:
    """Write the labels of ``data`` to ``out`` as clean COCO, with image names relative to ``out``.

    Without a ``split`` (a name or an id list) every image is written. Returns what was written.
    """
    _refuse_overwriting(out, data)
    (images,) = rename([_labels(data, image_root, split, 'all')], class_map or {})
    for note in images.notes:
        say(f'Note: {note}')
    coco.write(out, images, relative_names(images.paths, Path(out).absolute().parent))
    return images


def score(
    predictions: PathLike,
    labels: PathLike,
    *,
    metric: str = 'coco',
    out: PathLike | None = None,
    split: PathLike | None = None,
    class_map: Renames = None,
    image_root: PathLike | None = None,
) -> dict[str, Any]:
    """Score saved ``predictions`` against ``labels`` (by default their validation split).

    ``metric`` is ``coco``, ``voc07`` or ``voc``. ``class_map`` renames the classes of the labels.
    With ``out``, the result is also written to that file.
    """
    scoring.check_metric(metric)
    _refuse_overwriting(out, predictions, labels)
    truth = _labels(labels, image_root, split, 'val')
    truth, found = read_predictions(predictions, truth, os.fspath(labels), class_map or {})
    for note in truth.notes:
        say(f'Note: {note}')
    if not truth.counts().any():
        raise InputError(f'{truth.title} has no usable boxes, so there is nothing to score.')
    metrics = scoring.score(truth, found, metric)
    if out:
        write_json(out, metrics)
    return metrics
