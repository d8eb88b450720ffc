"""GPA: Xu et al., "Cross-domain Detection via Graph-induced Prototype Alignment", 2020.

The losses are the released code's, but that code picks the target's RoIs by their true boxes and this does
not; see docs/methods/gpa.md.
"""

from typing import Any

import torch
from mmdet.registry import MODELS
from torch import Tensor

from mmda.methods.discriminators import linear, require_trained_stage
from mmda.models.method import Method
from mmda.models.passes import Matched, Step, Top
from mmda.ops.boxes import pairwise_iou
from mmda.structures import Boxes


def degrees(boxes: Boxes) -> Tensor:
    """[B, R]: each box's summed IoU with the boxes of its image, itself included; 0 for unused slots."""
    return (pairwise_iou(boxes.xyxy, boxes.xyxy) * boxes.valid[:, None]).sum(-1) * boxes.valid


def prototypes(embeddings: Tensor, probabilities: Tensor, degree: Tensor) -> Tensor:
    """The graph step in closed form: [K, D] means of ``embeddings`` [B, R, D].

    Their weights are ``degree`` [B, R] times ``probabilities`` [B, R, K].
    """
    weights = (degree[..., None] * probabilities)[..., None]
    return (weights * embeddings.float()[:, :, None]).sum((0, 1)) / (weights.sum((0, 1)) + 1e-6)


def intra_class(source: Tensor, target: Tensor) -> Tensor:
    """The mean squared difference between each class's two prototypes [K, D]."""
    return (source - target).square().mean()


def inter_class(source: Tensor, target: Tensor, margin: float) -> Tensor:
    """The mean penalty on prototypes of different classes, in any domains, nearer than ``margin``."""
    count = len(source)
    both = torch.cat([source, target])
    distance = ((both[:, None] - both).square().mean(-1) + 1e-12).sqrt()
    shortfall = (margin - distance).clamp(min=0)
    label = torch.arange(2 * count, device=both.device) % count
    return ((shortfall / margin).square() * shortfall.square() * (label[:, None] < label)).sum() / (
        2 * count * (count - 1)
    )


@MODELS.register_module()
class GPA(Method):
    """Aligns class prototypes at the RoI stage, and object and background prototypes at the RPN stage.

    Args:
        roi_weight: Of the RoI stage's two losses.
        rpn_weight: Of the RPN stage's two losses.
        margin: The distance beyond which different classes are left alone.
        target_rois: The best proposals per target image that are used.
        pooled_size: Bins per side of the pooled features that the RPN stage embeds.
    """

    def __init__(
        self,
        roi_weight: float = 1.0,
        rpn_weight: float = 1.0,
        margin: float = 1.0,
        target_rois: int = 128,
        pooled_size: int = 7,
    ) -> None:
        super().__init__()
        self.weights = {'roi': roi_weight, 'rpn': rpn_weight}
        self.margin, self.target_rois, self.pooled_size = margin, target_rois, pooled_size

    def setup(self, net: Any) -> None:
        require_trained_stage(net, self)
        self.embed_roi = linear(net.vector_channels, 64, 0.01)
        self.embed_rpn = linear(net.map_channels * self.pooled_size**2, 128, 0.01)

    def loss(self, step: Step) -> dict[str, Tensor]:
        picks: dict[str, Matched | Top] = {
            'source': Matched(step.run('source').truth),
            'target': Top(self.target_rois),
        }
        centres: dict[str, list[Tensor]] = {'roi': [], 'rpn': []}
        for domain, pick in picks.items():
            run = step.run(domain)
            rois = run.rois(pick)
            degree, objectness = degrees(rois.boxes), rois.boxes.scores
            centres['roi'].append(prototypes(self.embed_roi(rois.vectors), rois.logits.softmax(-1), degree))
            embedded = self.embed_rpn(run.pooled(rois.boxes, self.pooled_size))
            centres['rpn'].append(prototypes(embedded, torch.stack([objectness, 1 - objectness], -1), degree))
        results = {}
        for stage, (source, target) in centres.items():
            results[f'loss_{stage}_intra'] = self.weights[stage] * intra_class(source, target)
            results[f'loss_{stage}_inter'] = self.weights[stage] * inter_class(source, target, self.margin)
        return results
