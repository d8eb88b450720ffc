"""MMDetection's ``MaxIoUAssigner`` and ``RandomSampler``, batched and with fixed shapes."""

from typing import NamedTuple

import torch
from torch import Tensor

from mmda.ops.boxes import pairwise_iou

_CHUNK_ELEMENTS = 1 << 24  # of the IoU matrix held at once, so that crowded images need no more memory


class Match(NamedTuple):
    """What each of N candidates was matched with. One that is neither positive nor negative is ignored."""

    truth: Tensor  # [B, N] int64: index of the true box, meaningful where positive
    positive: Tensor  # [B, N] bool
    negative: Tensor  # [B, N] bool


def _overlaps(
    candidates: Tensor, usable: Tensor, truth: Tensor, truth_valid: Tensor, rescue_iou: float | None
) -> tuple[Tensor, Tensor, Tensor]:
    """Each [B, N]: the best IoU, its true box, and 1 + the last true box that claims the candidate, or 0."""
    if truth.is_cpu:  # where a read is free, the empty slots at the end are skipped
        used = truth_valid.any(0).flip(0).cumsum(0).count_nonzero()
        truth, truth_valid = truth[:, :used], truth_valid[:, :used]
    best = torch.zeros_like(usable, dtype=torch.float32)
    nearest = torch.zeros_like(usable, dtype=torch.int64)
    claimed = torch.zeros_like(best)
    chunk = max(1, _CHUNK_ELEMENTS // usable.numel())
    for start in range(0, truth.shape[1], chunk):
        valid = truth_valid[:, start : start + chunk, None]
        iou = pairwise_iou(truth[:, start : start + chunk] * valid, candidates).mul_(usable[:, None].float())
        number = torch.arange(start + 1, start + 1 + iou.shape[1], device=iou.device, dtype=iou.dtype)[
            :, None
        ]
        chunk_best, chunk_nearest = iou.max(1)
        nearest = torch.where(chunk_best > best, chunk_nearest + start, nearest)
        best = torch.maximum(best, chunk_best)
        if rescue_iou is not None:
            top = iou.amax(2, keepdim=True)
            claimed = torch.maximum(
                claimed, iou.eq_(top).mul_(number * (valid & (top >= rescue_iou))).amax(1)
            )
    return best, nearest, claimed


# As one operator, it has the same shapes on every device, and a recorded step stays valid for other labels.
_overlaps_op = torch.library.custom_op('mmda::overlaps', _overlaps, mutates_args=())
_overlaps_op.register_fake(_overlaps)


def match(
    candidates: Tensor,
    usable: Tensor,
    truth: Tensor,
    truth_valid: Tensor,
    *,
    positive_iou: float,
    negative_iou: float,
    rescue_iou: float | None,
) -> Match:
    """Match ``candidates`` [B or 1, N, 4] where ``usable`` [B, N] with ``truth`` [B, G, 4] by IoU.

    With ``rescue_iou``, every true box also claims its best candidates if they overlap it that much.
    """
    best, nearest, claimed = _overlaps_op(candidates, usable, truth, truth_valid, rescue_iou)
    rescued = claimed > 0
    positive = usable & ((best >= positive_iou) | rescued)
    index = torch.where(rescued, claimed.long() - 1, nearest)
    return Match(index, positive, usable & ~positive & (best < negative_iou))


def sample(positive: Tensor, negative: Tensor, count: int, max_positive: int) -> tuple[Tensor, Tensor]:
    """Draw up to ``max_positive`` positives per image, then negatives up to ``count`` in all.

    Takes [B, N] masks. Returns indices [B, min(count, N)], positives first, and which of them are in use.
    """
    keys = torch.rand(positive.shape, device=positive.device)
    drawn_keys, drawn = torch.where(positive, keys, -3.0).topk(min(max_positive, keys.shape[1]))
    priority = torch.where(negative, keys, -1.0).scatter_reduce(1, drawn, drawn_keys + 2, 'amax')
    priority, index = priority.topk(min(count, keys.shape[1]))
    return index, priority >= 0
