"""PASCAL VOC AP at IoU 0.5, with 11 recall points (2007) or all of them (2010 and later).

The VOC reader widens a box by the pixel that the development kit adds, so plain IoU here is the kit's.
"""

import numpy as np

from mmda.records import Detections, ImageSet, Kind

_PAIRS_AT_ONCE = 1 << 18


def _area(xyxy: np.ndarray) -> np.ndarray:
    return (xyxy[:, 2] - xyxy[:, 0]) * (xyxy[:, 3] - xyxy[:, 1])


def _nearest(truth: ImageSet, found: Detections) -> tuple[np.ndarray, np.ndarray]:
    """Per detection, the true box of its image and class that it overlaps most (-1 below IoU 0.5), and
    whether half of it lies in a crowd region."""
    keys = truth.owners * len(truth.classes) + truth.labels
    order = np.argsort(keys, kind='stable')
    wanted = found.owners * len(truth.classes) + found.labels
    first = np.searchsorted(keys[order], wanted)
    counts = np.searchsorted(keys[order], wanted, 'right') - first
    nearest, in_crowd = np.full(len(wanted), -1), np.zeros(len(wanted), bool)
    cuts = np.searchsorted(counts.cumsum(), np.arange(_PAIRS_AT_ONCE, counts.sum(), _PAIRS_AT_ONCE))
    for chunk in np.split(np.arange(len(wanted)), cuts):
        sizes = counts[chunk]
        detection = np.repeat(chunk, sizes)
        box = order[first[detection] + np.arange(len(detection)) - np.repeat(sizes.cumsum() - sizes, sizes)]
        a, b = found.xyxy[detection].astype(float), truth.xyxy[box]
        overlap = (np.minimum(a[:, 2:], b[:, 2:]) - np.maximum(a[:, :2], b[:, :2])).clip(min=0).prod(1)
        crowd = truth.kinds[box] == Kind.CROWD
        in_crowd[detection[crowd & (overlap > 0) & (2 * overlap >= _area(a))]] = True
        iou = overlap / (_area(a) + _area(b) - overlap)
        hits = np.flatnonzero((iou >= 0.5) & ~crowd)
        hits = hits[np.argsort(-iou[hits], kind='stable')]
        matched, best = np.unique(detection[hits], return_index=True)
        nearest[matched] = box[hits[best]]
    return nearest, in_crowd


def _average_precision(right: np.ndarray, objects: int, eleven_points: bool) -> float:
    """From whether each counted detection is right, by falling score."""
    hits = right.cumsum()
    precision = np.maximum.accumulate((hits / np.arange(1, len(hits) + 1))[::-1])[::-1]
    if eleven_points:  # in whole numbers, so that a recall of exactly 0.3 reaches the point 0.3
        return float(np.append(precision, 0)[np.searchsorted(10 * hits, np.arange(11) * objects)].mean())
    return float(precision[right].sum() / max(objects, 1))


def hits_and_false_alarms(truth: ImageSet, found: Detections) -> tuple[np.ndarray, int]:
    """Which plain true boxes [N] some detection finds, and how many detections are wrong or repeats."""
    nearest, in_crowd = _nearest(truth, found)
    plain = truth.kinds == Kind.PLAIN
    hit = np.isin(np.arange(len(plain)), nearest) & plain
    counted = np.where(nearest >= 0, np.append(plain, False)[nearest], ~in_crowd)
    return hit, int(counted.sum() - hit.sum())


def voc_ap(truth: ImageSet, found: Detections, eleven_points: bool) -> np.ndarray:
    """[1, C] AP in 0..1."""
    order = np.argsort(-found.scores, kind='stable')
    found = Detections(*(column[order] for column in found))
    nearest, in_crowd = _nearest(truth, found)
    right = np.zeros(len(nearest), bool)
    right[np.unique(nearest, return_index=True)[1]] = True  # only the first detection of an object
    right &= nearest >= 0
    difficult = np.append(truth.kinds, Kind.PLAIN)[nearest] == Kind.DIFFICULT
    counted = ~difficult & (right | ~in_crowd)
    right, labels = right[counted], found.labels[counted]
    return np.array(
        [[_average_precision(right[labels == c], n, eleven_points) for c, n in enumerate(truth.counts())]]
    )
