"""Box arithmetic, in float32, on (x1, y1, x2, y2) pixels. Leading dimensions broadcast."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

_MAX_LOG_RATIO = math.log(1000 / 16)  # MMDetection's bound on how far a delta may scale a box


def area(boxes: Tensor) -> Tensor:
    """[..., 4] to [...], in square pixels."""
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def pairwise_iou(a: Tensor, b: Tensor) -> Tensor:
    """[..., M, 4] and [..., N, 4] to [..., M, N]. Not differentiable."""
    ax1, ay1, ax2, ay2 = a.unsqueeze(-2).unbind(-1)
    bx1, by1, bx2, by2 = b.movedim(-1, 0).contiguous().unsqueeze(-2)
    # On a CPU these vectorise only when the long, contiguous operand comes first.
    overlap = torch.minimum(bx2, ax2).sub_(torch.maximum(bx1, ax1)).clamp_(min=0)
    overlap.mul_(torch.minimum(by2, ay2).sub_(torch.maximum(by1, ay1)).clamp_(min=0))
    union = (area(b).unsqueeze(-2) + area(a).unsqueeze(-1)).sub_(overlap).clamp_(min=1e-6)
    return overlap.div_(union)


def pairwise_nesting(a: Tensor, b: Tensor) -> Tensor:
    """As :func:`pairwise_iou`, but the share of the smaller box that lies within the other."""
    iou, first, second = pairwise_iou(a, b), area(a).unsqueeze(-1), area(b).unsqueeze(-2)
    return (iou * (first + second) / (1 + iou) / first.minimum(second).clamp(min=1)).clamp_(max=1)


def _centre_and_size(boxes: Tensor) -> tuple[Tensor, Tensor]:
    return (boxes[..., :2] + boxes[..., 2:]) * 0.5, boxes[..., 2:] - boxes[..., :2]


def _scaled(deltas: Tensor, factors: Sequence[float]) -> Tensor:
    # Column by column, because a tensor made from a Python list would be copied from the host.
    return torch.stack([column * f for column, f in zip(deltas.unbind(-1), factors, strict=True)], -1)


def encode(priors: Tensor, boxes: Tensor, stds: Sequence[float]) -> Tensor:
    """The [..., 4] deltas that turn ``priors`` into ``boxes``. Not finite where either box is empty."""
    (prior_centre, prior_size), (centre, size) = _centre_and_size(priors), _centre_and_size(boxes)
    deltas = torch.cat([(centre - prior_centre) / prior_size, (size / prior_size).log()], -1)
    return _scaled(deltas, [1 / std for std in stds])


def decode(priors: Tensor, deltas: Tensor, stds: Sequence[float], sizes: Tensor) -> Tensor:
    """Apply [B, ..., 4] ``deltas`` to ``priors`` and clip to the images' [B, 2] (height, width)."""
    deltas = _scaled(deltas, stds)
    centre, size = _centre_and_size(priors)
    centre = centre + size * deltas[..., :2]
    half = size * deltas[..., 2:].clamp(-_MAX_LOG_RATIO, _MAX_LOG_RATIO).exp() * 0.5
    limit = sizes.flip(-1).repeat(1, 2).view(-1, *[1] * (deltas.ndim - 2), 4)
    # A diverged network must not send NaN coordinates into the pooling kernels; its loss stops the run.
    return torch.cat([centre - half, centre + half], -1).nan_to_num(0.0).clamp(min=0).minimum(limit)


def take(values: Tensor, index: Tensor) -> Tensor:
    """Rows ``index`` [B, K] of each image's ``values`` [B, N, ...], as [B, K, ...]."""
    rest = values.shape[2:]
    return values.gather(1, index.view(*index.shape, *[1] * len(rest)).expand(-1, -1, *rest))
