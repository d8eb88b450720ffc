"""Runs a stock ``StandardRoIHead`` with fixed shapes: R RoIs per image, C classes."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from mmda.models.resnet import Folder, finish_block, run_blocks
from mmda.models.targets import Targets
from mmda.ops.boxes import area, decode, take
from mmda.ops.native import roi_align
from mmda.ops.pyramid import Pyramid
from mmda.ops.selection import best_after_nms
from mmda.structures import Boxes


class Rois(NamedTuple):
    """The box head's view of some boxes."""

    boxes: Boxes
    vectors: Tensor  # [B, R, D]: the classifier's input
    logits: Tensor  # [B, R, C + 1] float32; background is last
    deltas: Tensor  # [B, R, C, 4] float32
    targets: Targets | None  # set when the boxes were matched with true ones


def roi_levels(head: Any, boxes: Tensor) -> Tensor:
    """The pyramid level [B, R] that each of ``boxes`` [B, R, 4] is pooled from."""
    extractor = head.bbox_roi_extractor
    level = (area(boxes).sqrt() / extractor.finest_scale + 1e-6).log2().floor()
    return level.clamp(0, extractor.num_inputs - 1).long()


def _pool(head: Any, pyramid: Pyramid, boxes: Tensor, step: int = 1) -> Tensor:
    layer = head.bbox_roi_extractor.roi_layers[0]
    return roi_align(
        pyramid, boxes, roi_levels(head, boxes), layer.output_size[0], step, layer.sampling_ratio
    )


def _res5(head: Any, pyramid: Pyramid, boxes: Tensor, fold: Folder) -> Tensor:
    """The last ResNet stage on every RoI.

    Pooling is a weighted mean of cells, so it commutes with a 1x1 convolution. The two that open a
    bottleneck stage therefore run once on the map, and their stride becomes a choice of bins.
    """
    shared = head.shared_head
    first, *rest = getattr(shared, f'layer{shared.stage + 1}')
    if first.conv1.kernel_size != (1, 1) or not fold.folds(first.norm1):
        return run_blocks([first, *rest], _pool(head, pyramid, boxes), fold)

    def pooled(conv: Any, norm: Any) -> Tensor:
        weight, bias = fold.weights(conv, norm)
        cells = F.linear(pyramid.cells, weight.flatten(1), bias)
        return _pool(head, pyramid._replace(cells=cells), boxes, conv.stride[0])

    opened = finish_block(first, pooled(first.conv1, first.norm1).relu_(), pooled(*first.downsample), fold)
    return run_blocks(rest, opened, fold)


def run_head(head: Any, pyramid: Pyramid, boxes: Boxes, targets: Targets | None, fold: Folder) -> Rois:
    """Pool, classify and regress ``boxes``."""
    box_head = head.bbox_head
    x = _res5(head, pyramid, boxes.xyxy, fold) if head.with_shared_head else _pool(head, pyramid, boxes.xyxy)
    if box_head.with_avg_pool:
        x = x.permute(0, 2, 3, 1).flatten(1, 2).sum(1) / (x.shape[2] * x.shape[3])
    x = x.flatten(1)
    for layer in getattr(box_head, 'shared_fcs', ()):
        x = layer(x).relu()
    vectors = x.unflatten(0, boxes.valid.shape)
    deltas = box_head.fc_reg(vectors).float().unflatten(-1, (-1, 4)).expand(-1, -1, box_head.num_classes, -1)
    return Rois(boxes, vectors, box_head.fc_cls(vectors).float(), deltas, targets)


@torch.no_grad()
def detect(head: Any, rois: Rois, sizes: Tensor, cfg: Any) -> Boxes:
    """Final detections by falling score, in pixels of the resized images; ``cfg`` is the stock one."""
    boxes = decode(rois.boxes.xyxy[:, :, None], rois.deltas, head.bbox_head.bbox_coder.stds, sizes)
    scores = rois.logits.softmax(-1)[..., :-1] * rois.boxes.valid[..., None]
    scores, order = scores.transpose(1, 2).sort(descending=True, stable=True)
    boxes = take(boxes.transpose(1, 2).flatten(0, 1), order.flatten(0, 1)).view(*scores.shape, 4)
    return Boxes(
        *best_after_nms(boxes, scores, scores > cfg.score_thr, cfg.nms.iou_threshold, cfg.max_per_img)
    )
