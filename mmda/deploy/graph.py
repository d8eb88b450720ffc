"""The whole detector as one traceable module, for an image of any size.

Training's fixed shapes would tie a graph to one size, and MMDetection's own prediction traces wrongly. So the
steps between the stock layers are written here once more, with ONNX's own NMS and RoIAlign.
"""

from typing import Any

import torch
import torch.nn.functional as F
import torchvision
from torch import Tensor, nn

from mmda.models.model_file import SavedModel
from mmda.models.roi_head import roi_levels
from mmda.ops.boxes import decode


class _Nms(torch.autograd.Function):
    """Within each of G groups: [G, N, 4] and [G, N] to the kept rows of (group, 0, position)."""

    @staticmethod
    def forward(ctx: Any, boxes: Tensor, scores: Tensor, limit: int, iou: float) -> Tensor:
        kept = [
            torchvision.ops.nms(own, score[0], iou)[:limit] for own, score in zip(boxes, scores, strict=True)
        ]
        return torch.cat([torch.stack([0 * at + group, 0 * at, at], 1) for group, at in enumerate(kept)])

    @staticmethod
    def symbolic(graph: Any, boxes: Any, scores: Any, limit: int, iou: float) -> Any:
        settings = (graph.op('Constant', value_t=torch.tensor([value])) for value in (limit, iou))
        return graph.op('NonMaxSuppression', boxes, scores, *settings)


class _RoiAlign(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, level: Tensor, boxes: Tensor, image: Tensor, size: int, stride: int, samples: int
    ) -> Tensor:
        return torchvision.ops.roi_align(level, [boxes], size, 1 / stride, samples, aligned=True)

    @staticmethod
    def symbolic(graph: Any, level: Any, boxes: Any, image: Any, size: int, stride: int, samples: int) -> Any:
        grid = {'output_height_i': size, 'output_width_i': size, 'sampling_ratio_i': samples}
        return graph.op('RoiAlign', level, boxes, image, spatial_scale_f=1 / stride, **grid)


def _after_nms(boxes: Tensor, scores: Tensor, cfg: Any) -> tuple[Tensor, Tensor, Tensor]:
    """The survivors of ``boxes`` [G, N, 4] and ``scores`` [G, N]: boxes, scores and groups."""
    kept = _Nms.apply(boxes, scores[:, None], cfg.max_per_img, float(cfg.nms.iou_threshold))
    group, position = kept[:, 0], kept[:, 2]
    return boxes[group, position], scores[group, position], group


def _best(scores: Tensor, count: int) -> Tensor:
    return scores.argsort(descending=True)[:count]


def _extent(x: Tensor, first: int) -> Tensor:
    """Two neighbouring lengths of ``x``, as a tensor that the trace computes."""
    return torch._shape_as_tensor(x)[first : first + 2]


class Whole(nn.Module):
    """uint8 RGB [H, W, 3] to boxes [N, 4] in its pixels, scores [N] and labels [N], by falling score."""

    min_score: Tensor

    def __init__(self, model: SavedModel) -> None:
        super().__init__()
        self.net, self.scale = model.net, model.scale
        self.register_buffer('min_score', torch.tensor([float(model.net.test_cfg.rcnn.score_thr)]))

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        original = _extent(image, 0).double()
        factor = torch.minimum(max(self.scale) / original.max(), min(self.scale) / original.min())
        size = (original * factor + 0.5).long().clamp(min=1)
        maps = self.net.extract_feat(self._prepare(image, size))
        sizes = size.float()[None]
        boxes, scores, labels = self._detect(maps, self._propose(maps, sizes), sizes)
        far = original.float().flip(0).repeat(2)
        return torch.minimum(boxes * far / sizes.flip(1).repeat(1, 2), far), scores, labels

    def _prepare(self, image: Tensor, size: Any) -> Tensor:
        stock = self.net.data_preprocessor
        pixels = F.interpolate(
            image.permute(2, 0, 1)[None].float(), (size[0], size[1]), mode='bilinear'
        ).round()
        pixels = ((pixels if stock._channel_conversion else pixels.flip(1)) - stock.mean) / stock.std
        padding = -size % stock.pad_size_divisor
        return F.pad(pixels, (0, padding[1], 0, padding[0]))

    def _propose(self, maps: tuple[Tensor, ...], sizes: Tensor) -> Tensor:
        head, cfg, found = self.net.rpn_head, self.net.test_cfg.rpn, []
        for level, base, (stride, _) in zip(
            maps, self.net.base_anchors, head.prior_generator.strides, strict=True
        ):
            logits, deltas = (output.permute(0, 2, 3, 1) for output in head.forward_single(level))
            at = _best(logits.flatten(), cfg.nms_pre)
            cell, width = at // len(base), _extent(level, 2)[1]
            corner = torch.stack([cell % width, cell // width], 1).float() * stride
            priors = corner.repeat(1, 2) + base[at % len(base)]
            boxes = decode(priors[None], deltas.reshape(-1, 4)[at][None], head.bbox_coder.stds, sizes)
            solid = (boxes[..., 2:] - boxes[..., :2]).amin(-1) > cfg.min_bbox_size
            found.append(_after_nms(boxes, logits.flatten()[at].where(solid, -1e30), cfg)[:2])
        boxes, logits = (torch.cat(column) for column in zip(*found, strict=True))
        best = _best(logits, cfg.max_per_img)
        return boxes[best[logits[best] > -1e30]]

    def _detect(
        self, maps: tuple[Tensor, ...], proposals: Tensor, sizes: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        head, cfg = self.net.roi_head, self.net.test_cfg.rcnn
        extractor, levels = head.bbox_roi_extractor, roi_levels(head, proposals)
        layer, by_level = (
            extractor.roi_layers[0],
            [proposals[levels == n] for n in range(extractor.num_inputs)],
        )
        pooled = torch.cat(
            [
                _RoiAlign.apply(
                    level, own, 0 * own[:, 0].long(), layer.output_size[0], stride, layer.sampling_ratio
                )
                for level, own, stride in zip(maps, by_level, extractor.featmap_strides, strict=False)
            ]
        )
        logits, deltas = head.bbox_head(head.shared_head(pooled) if head.with_shared_head else pooled)
        classes = self.net.class_count
        deltas = deltas.reshape(-1, 1 if head.bbox_head.reg_class_agnostic else classes, 4).expand(
            -1, classes, -1
        )
        boxes = decode(
            torch.cat(by_level)[None, :, None], deltas[None], head.bbox_head.bbox_coder.stds, sizes
        )
        boxes, scores, labels = _after_nms(boxes[0].transpose(0, 1), logits.softmax(-1)[:, :-1].t(), cfg)
        best = _best(scores, cfg.max_per_img)
        best = best[scores[best] > self.min_score]
        return boxes[best], scores[best], labels[best]
