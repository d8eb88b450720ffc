"""Scores, as they are saved and shown."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mmda.errors import InputError, did_you_mean
from mmda.evaluation.coco import coco_ap
from mmda.evaluation.voc import voc_ap
from mmda.records import ANY_CLASS, Detections, ImageSet

METRICS: dict[str, Callable[[ImageSet, Detections], np.ndarray]] = {
    'coco': coco_ap,
    'voc07': partial(voc_ap, eleven_points=True),
    'voc': partial(voc_ap, eleven_points=False),
}


def check_metric(metric: str) -> None:
    """Raise unless ``metric`` names an AP definition."""
    if metric not in METRICS:
        raise InputError(f'There is no metric {metric!r}. {did_you_mean(str(metric), METRICS)}')


def _regions_per_class(truth: ImageSet) -> ImageSet:
    """With each region that covers every class repeated for each class."""
    everywhere = truth.labels == ANY_CLASS
    spread = truth.keep_boxes(
        np.repeat(np.arange(len(everywhere)), np.where(everywhere, len(truth.classes), 1))
    )
    labels = spread.labels.copy()
    labels[labels == ANY_CLASS] = np.tile(np.arange(len(truth.classes)), everywhere.sum())
    return replace(spread, labels=labels)


def score(truth: ImageSet, found: Detections, metric: str, benchmark: str | None = None) -> dict[str, Any]:
    """``AP50`` and ``per_class`` in percent, the ``protocol``, and for COCO also ``AP75`` and ``mAP``.

    A class with no object in ``truth`` has no AP. It is listed under ``absent`` and is in no mean.
    """
    check_metric(metric)
    present = truth.counts() > 0
    ap = 100 * METRICS[metric](_regions_per_class(truth), found)[:, present]
    means = {'AP50': ap[0].mean()} | ({'AP75': ap[5].mean(), 'mAP': ap.mean()} if metric == 'coco' else {})
    names = np.array(truth.classes, object)
    return {
        'protocol': f'{benchmark}/{metric}' if benchmark else metric,
        **{key: float(value) for key, value in means.items()},
        'per_class': dict(zip(names[present], ap[0].tolist(), strict=True)),
        'absent': names[~present].tolist(),
        'images': len(truth),
        'scored_on': truth.title,
    }
