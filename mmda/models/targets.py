"""Training targets for anchors and RoIs, drawn as a stock ``train_cfg`` section says."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mmda.ops.boxes import encode, take
from mmda.ops.matching import match, sample
from mmda.structures import Boxes


class Targets(NamedTuple):
    """What S sampled anchors or RoIs per image should predict."""

    index: Tensor  # type: ignore[assignment]  # [B, S] position among the candidates
    valid: Tensor  # [B, S] bool
    positive: Tensor  # [B, S] bool
    labels: Tensor  # [B, S] the true class where positive, else background
    deltas: Tensor  # [B, S, 4], 0 unless positive


def draw_targets(
    candidates: Tensor, usable: Tensor, truth: Boxes, cfg: Any, stds: Sequence[float], background: int
) -> tuple[Tensor, Targets]:
    """Match and sample ``candidates`` [B or 1, N, 4] where ``usable``. Also returns the drawn [B, S, 4]."""
    assigner, sampler = cfg.assigner, cfg.sampler
    matched = match(
        candidates,
        usable,
        truth.xyxy,
        truth.valid,
        positive_iou=assigner.pos_iou_thr,
        negative_iou=assigner.neg_iou_thr,
        rescue_iou=assigner.min_pos_iou if assigner.match_low_quality else None,
    )
    index, valid = sample(
        matched.positive, matched.negative, sampler.num, int(sampler.num * sampler.pos_fraction)
    )
    boxes = take(candidates.expand(len(index), -1, -1), index)
    positive = take(matched.positive, index) & valid
    which = take(matched.truth, index)
    deltas = torch.where(positive[..., None], encode(boxes, take(truth.xyxy, which), stds), 0.0)
    return boxes, Targets(
        index, valid, positive, torch.where(positive, take(truth.labels, which), background), deltas
    )
