"""From scored candidates to a fixed number of boxes."""

import torch
from torch import Tensor

from mmda.ops.boxes import take
from mmda.ops.native import nms


def best_after_nms(
    boxes: Tensor, scores: Tensor, valid: Tensor, iou_threshold: float, limit: int
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """NMS within each of G groups (levels or classes), then the K = min(limit, G * N) best of each image.

    Takes ``boxes`` [B, G, N, 4], and ``scores`` and ``valid`` [B, G, N], by falling score within a group.
    Returns boxes [B, K, 4], and groups, scores and validity [B, K], by falling score. Unused slots are 0.
    """
    keep = nms(boxes.flatten(0, 1), valid.flatten(0, 1), iou_threshold, limit).view(len(boxes), -1)
    ranked = torch.where(keep, scores.flatten(1), -torch.inf)
    best, index = ranked.topk(min(limit, ranked.shape[1]))
    used = take(keep, index)
    return (
        take(boxes.flatten(1, 2), index) * used[..., None],
        index // boxes.shape[2],
        best.where(used, 0.0),
        used,
    )
