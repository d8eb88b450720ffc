"""What a detector's boxes on the target show without any labels, and when that amounts to a collapse."""

from collections.abc import Iterable, Sequence
from typing import Literal

import torch
from msgspec import Struct
from torch import Tensor

from mmda.ops.boxes import pairwise_iou
from mmda.structures import Boxes

CONFIDENT = 0.5  # a score
_SAME_OBJECT = 0.5  # an IoU
_FEWEST = 8  # objects in the sample, below which a fall may be chance
_WEAKER, _COLLAPSED = 0.6, 0.3  # shares of an earlier level


class Signs(Struct):
    """Of a sample of images, each seen as it is and mirrored. Detections are the confident ones."""

    images: int
    detections: dict[str, float]  # per class and image
    agreed: dict[str, float]  # those of them that the other view has too
    confidence: float  # their mean score
    agreement: float  # the share that is agreed
    support: dict[str, float]  # per class and image, over all detections: both views' scores times their IoU
    mass: dict[str, float]  # the same of the scores alone


class Look(Struct):
    """The signs at one point of a run, judged against the looks before it."""

    iteration: int
    signs: Signs
    state: Literal['healthy', 'weaker', 'collapsed']
    reason: str  # a clause in plain words; empty if healthy


def _tally(found: Boxes, other: Boxes, classes: int) -> Tensor:
    """[5, C] sums: confident detections, agreed ones, the scores of the former, support and mass."""
    scores, others = found.scores * found.valid, (other.scores * other.valid)[:, None]
    overlap = pairwise_iou(found.xyxy, other.xyxy) * (found.labels[..., None] == other.labels[:, None])
    same, confident = overlap >= _SAME_OBJECT, scores >= CONFIDENT
    agreed = confident & (same & (others >= CONFIDENT)).any(-1)
    values = torch.stack(
        [confident, agreed, confident * scores, scores * (same * overlap * others).amax(-1), scores]
    )
    return torch.zeros(5, classes).index_add_(1, found.labels.flatten(), values.flatten(1))


def measure(views: Iterable[tuple[Boxes, Boxes]], classes: Sequence[str]) -> Signs:
    """From each batch's detections in two views, on the host and in the same coordinates."""
    total, images = torch.zeros(5, len(classes)), 0
    for first, second in views:
        total += _tally(first, second, len(classes)) + _tally(second, first, len(classes))
        images += len(first.valid)
    found, agreed, scores = total.sum(1).tolist()[:3]
    each = [dict(zip(classes, row, strict=True)) for row in (total / (2 * images)).tolist()]
    return Signs(images, each[0], each[1], scores / max(found, 1), agreed / max(found, 1), each[3], each[4])


def _level(values: Iterable[float]) -> float:
    """The second highest, since one look alone may be a spike."""
    return sorted([0.0, 0.0, *values])[-2]


def judge(iteration: int, signs: Signs, earlier: Sequence[Look]) -> Look:
    """A class that vanishes, no detections at all, or views that stop agreeing are a collapse."""
    if not any(signs.detections.values()):
        return Look(iteration, signs, 'collapsed', 'the model is confident of no object in the target images')
    before, falls = [look.signs for look in earlier if look.state == 'healthy'], [(1.0, '')]
    for name, now in signs.agreed.items():
        if (level := _level(own.agreed[name] for own in before)) * signs.images >= _FEWEST:
            falls.append(
                (now / level, f'the class {name} fell from {level:.2f} to {now:.2f} objects per image')
            )
    if level := _level(own.agreement for own in before if sum(own.agreed.values()) * own.images >= _FEWEST):
        text = (
            f'agreement between an image and its mirror image fell from {level:.0%} to {signs.agreement:.0%}'
        )
        falls.append((signs.agreement / level, text))
    share, reason = min(falls)
    if share >= _WEAKER:
        return Look(iteration, signs, 'healthy', '')
    return Look(iteration, signs, 'weaker' if share >= _COLLAPSED else 'collapsed', reason)
