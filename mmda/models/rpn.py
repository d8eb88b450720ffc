"""Runs a stock ``RPNHead`` with fixed shapes. N is the number of cells and A the anchors per cell.

The loss touches only the sampled anchors. So the dense pass keeps no gradient, and the head is run again,
with gradient, on the 3x3 patches around the sampled anchors alone.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from mmda.models.targets import Targets, draw_targets
from mmda.ops.boxes import decode, take
from mmda.ops.pyramid import Pyramid
from mmda.ops.selection import best_after_nms
from mmda.structures import Boxes


class Rpn(NamedTuple):
    """The RPN's float32 outputs on every cell of the pyramid, without gradient."""

    logits: Tensor  # [B, N, A]
    deltas: Tensor  # [B, N, A, 4]
    anchors: Tensor  # [N, A, 4]


class Anchors(NamedTuple):
    """S sampled anchors per image, with the RPN's float32 outputs there and their gradient."""

    logits: Tensor  # [B, S]
    deltas: Tensor  # [B, S, 4]
    targets: Targets


@torch.no_grad()
def run_rpn(head: Any, hidden: Sequence[Tensor], pyramid: Pyramid, base_anchors: Tensor) -> Rpn:
    """The dense pass over the ``hidden`` map of each level of ``pyramid``. ``base_anchors`` is [L, A, 4]."""
    weight = torch.cat([head.rpn_cls.weight, head.rpn_reg.weight])
    bias = torch.cat([head.rpn_cls.bias, head.rpn_reg.bias])
    outputs = [F.conv2d(level, weight, bias) for level in hidden]
    cells = Pyramid.of(outputs, pyramid.strides).cells
    count = base_anchors.shape[1]
    anchors = [
        at.repeat(1, 2)[:, None] + base for at, base in zip(pyramid.corners(), base_anchors, strict=True)
    ]
    logits, deltas = (part.float().contiguous() for part in cells.split([count, 4 * count], -1))
    return Rpn(logits, deltas.unflatten(-1, (count, 4)), torch.cat(anchors))


def propose(head: Any, rpn: Rpn, counts: Sequence[int], sizes: Tensor, cfg: Any) -> Boxes:
    """Proposals by falling objectness. ``counts`` are the cells per level; ``cfg`` is the stock one."""
    per_level = [part.flatten(1) for part in rpn.logits.split(list(counts), 1)]
    width = min(cfg.nms_pre, per_level[0].shape[1])
    tops, indices, start = [], [], 0
    for level in per_level:
        top, index = level.topk(min(width, level.shape[1]))
        padding = (0, width - top.shape[1])
        tops.append(F.pad(top, padding, value=-torch.inf))
        indices.append(F.pad(index + start, padding))
        start += level.shape[1]
    logits, index = torch.stack(tops, 1), torch.cat(indices, 1)
    priors, deltas = rpn.anchors.flatten(0, 1)[index], take(rpn.deltas.flatten(1, 2), index)
    boxes = decode(priors, deltas, head.bbox_coder.stds, sizes).view(*logits.shape, 4)
    valid = (logits > -torch.inf) & (boxes[..., 2:] - boxes[..., :2] > cfg.min_bbox_size).all(-1)
    xyxy, level, logits, valid = best_after_nms(boxes, logits, valid, cfg.nms.iou_threshold, cfg.max_per_img)
    return Boxes(xyxy, torch.zeros_like(level), logits.sigmoid() * valid, valid)


def sample_anchors(
    head: Any, rpn: Rpn, pyramid: Pyramid, on_image: Tensor, sizes: Tensor, truth: Boxes, cfg: Any
) -> Anchors:
    """Sample the anchors of cells ``on_image`` [B, N] against ``truth``, as the stock ``cfg`` says."""
    count = rpn.anchors.shape[1]
    anchors = rpn.anchors.flatten(0, 1)[None]
    usable = on_image[..., None].expand(-1, -1, count).flatten(1)
    if cfg.allowed_border >= 0:
        far = sizes.flip(-1)[:, None] + cfg.allowed_border
        usable = usable & ((anchors[..., :2] >= -cfg.allowed_border) & (anchors[..., 2:] < far)).all(-1)
    _, targets = draw_targets(anchors, usable, truth, cfg, head.bbox_coder.stds, background=-1)

    weight = head.rpn_conv.weight.permute(0, 2, 3, 1).flatten(1)
    hidden = F.linear(pyramid.patches(targets.index // count), weight, head.rpn_conv.bias).relu()
    which = (targets.index % count).view(-1, 1)
    logits, deltas = (
        take(F.linear(hidden, conv.weight.flatten(1), conv.bias).view(len(which), count, -1), which).float()
        for conv in (head.rpn_cls, head.rpn_reg)
    )
    return Anchors(logits.view_as(targets.valid), deltas.view_as(targets.deltas), targets)
