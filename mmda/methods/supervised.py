"""The losses that labels give: on source labels or, for the oracle, on target labels."""

from typing import Any

import torch.nn.functional as F
from mmdet.registry import MODELS
from torch import Tensor

from mmda.models.method import LABELLING, Method
from mmda.models.passes import Matched, Pass, Step
from mmda.models.roi_head import Rois
from mmda.models.rpn import Anchors
from mmda.models.targets import Targets
from mmda.ops.boxes import take
from mmda.records import IGNORED
from mmda.structures import Boxes


def _head_losses(
    head: Any, errors: Tensor, deltas: Tensor, targets: Targets, count: Tensor
) -> tuple[Tensor, Tensor]:
    """The class loss from ``errors`` [B, S] and the box loss from ``deltas`` [B, S, 4], over ``count``."""
    beta = getattr(head.loss_bbox, 'beta', 0.0)  # L1 is smooth L1 with beta 0
    distances = F.smooth_l1_loss(deltas, targets.deltas, reduction='none', beta=beta).sum(-1)
    return (
        head.loss_cls.loss_weight * errors.where(targets.valid, 0.0).sum() / count,
        head.loss_bbox.loss_weight * distances.where(targets.positive, 0.0).sum() / count,
    )


def anchor_errors(anchors: Anchors) -> Tensor:
    """The cross-entropy [B, S] of each sampled anchor's objectness."""
    return F.binary_cross_entropy_with_logits(
        anchors.logits, anchors.targets.positive.float(), reduction='none'
    )


def roi_errors(rois: Rois) -> Tensor:
    """The cross-entropy [B, R] of each matched RoI's class."""
    labels = rois.boxes.labels
    return F.cross_entropy(rois.logits.flatten(0, 1), labels.flatten(), reduction='none').view_as(labels)


def class_deltas(deltas: Tensor, labels: Tensor) -> Tensor:
    """Of ``deltas`` [B, R, C, 4], the [B, R, 4] of the classes ``labels`` [B, R]."""
    return take(deltas.flatten(0, 1), labels.view(-1, 1)).view(*labels.shape, 4)


def detection_losses(run: Pass, truth: Boxes) -> dict[str, Tensor]:
    """The RPN's and the box head's losses, normalised as MMDetection normalises them."""
    anchors = run.anchors(truth)
    positive, valid = anchors.targets.positive, anchors.targets.valid
    count = (positive.sum(1).clamp(min=1) + (valid & ~positive).sum(1).clamp(min=1)).sum()
    rpn_cls, rpn_bbox = _head_losses(
        run.net.rpn_head, anchor_errors(anchors), anchors.deltas, anchors.targets, count
    )

    rois = run.rois(Matched(truth))
    targets = rois.targets
    assert targets is not None
    deltas, count = (
        class_deltas(rois.deltas, targets.labels * targets.positive),
        targets.valid.sum().clamp(min=1),
    )
    cls, bbox = _head_losses(run.net.roi_head.bbox_head, roi_errors(rois), deltas, targets, count)
    return {'loss_rpn_cls': rpn_cls, 'loss_rpn_bbox': rpn_bbox, 'loss_cls': cls, 'loss_bbox': bbox}


@MODELS.register_module()
class Supervised(Method):
    """The detection loss on the source. Alone, it is the source-only baseline."""

    domains: tuple[str, ...] = ('source',)

    def loss(self, step: Step) -> dict[str, Tensor]:
        run = step.run(self.domains[0])
        return detection_losses(run, run.truth)


@MODELS.register_module()
class Oracle(Supervised):
    """The detection loss on the target's own labels: what adaptation could at best hope to reach."""

    domains = ('target',)
    reads_target_labels = True


@MODELS.register_module()
class TargetLabels(Supervised):
    """The detection loss on the few labelled target images of ``data.target_labelled``."""

    domains = ('target_labelled',)


@MODELS.register_module()
class LabelLoss(Method):
    """The cross-entropies of a labeller's two classifiers on the source, added."""

    tasks = LABELLING
    domains: tuple[str, ...] = ('source',)

    def loss(self, step: Any) -> dict[str, Tensor]:
        (domain,) = self.domains
        labels = step.views[domain].labels.long()
        first, second = (
            F.cross_entropy(logits, labels, ignore_index=IGNORED, reduction='none')
            for logits in step.logits(domain)
        )
        return {'loss_cls': (first + second).sum() / (labels != IGNORED).sum().clamp(min=1)}


@MODELS.register_module()
class LabelOracle(LabelLoss):
    """The same on the target's own labels."""

    domains = ('target',)
    reads_target_labels = True
