"""ALDI++: Kay et al., "Align and Distill: Unifying and Improving Domain Adaptive Object Detection", 2025.

Its source side is ``StrongViews``. docs/methods/teachers.md lists the departures from it.
"""

from typing import Any

import torch.nn.functional as F
from mmdet.registry import MODELS
from torch import Tensor

from mmda.methods.strong import Look, Range, checked_zoom, zoomed
from mmda.methods.supervised import class_deltas
from mmda.methods.teacher import Teacher, above, per_image
from mmda.models.passes import Given, Matched, Step
from mmda.models.roi_head import Rois
from mmda.models.rpn import Anchors, Rpn
from mmda.ops.boxes import take
from mmda.ops.reductions import masked_mean
from mmda.ops.zoom import Zoom


def rpn_distillation(student: Anchors, teacher: Rpn) -> tuple[Tensor, Tensor]:
    """The objectness and box losses, against the teacher's outputs at the student's sampled anchors."""
    targets = student.targets
    logits, deltas = (take(dense.flatten(1, 2), targets.index) for dense in (teacher.logits, teacher.deltas))
    errors = F.binary_cross_entropy_with_logits(student.logits, logits.sigmoid(), reduction='none')
    distances = (student.deltas - deltas).abs().mean(-1)
    return masked_mean(errors, targets.valid), masked_mean(distances, targets.positive)


def roi_distillation(student: Rois, teacher: Rois) -> tuple[Tensor, Tensor]:
    """The class and box losses on the same RoIs. A box counts for the teacher's best class, if an object."""
    errors = -(teacher.logits.softmax(-1) * student.logits.log_softmax(-1)).sum(-1)
    best = teacher.logits.argmax(-1)
    is_object = best < teacher.deltas.shape[2]
    distances = class_deltas(student.deltas - teacher.deltas, best * is_object).abs().sum(-1)
    return masked_mean(errors, student.boxes.valid), masked_mean(distances * is_object, student.boxes.valid)


@MODELS.register_module()
class ALDI(Teacher):
    """Distils all four of the teacher's outputs into a student that sees a masked view.

    Args:
        start: The end of burn-in, when the student is replaced by its average.
        threshold: The least score of a pseudo-label. These only steer the sampling of anchors and RoIs.
        weight: Of the four losses on the target.
        zoom: The least and greatest factor of the scale jitter that teacher and student share.
        mask: The share of blocks that is masked.
        block: Their width, in pixels.
        decay: Of the teacher's average.
    """

    def __init__(
        self,
        start: int = 28000,
        threshold: float = 0.8,
        weight: float = 1.0,
        zoom: Range = (0.78, 1.0),
        mask: float = 0.5,
        block: int = 32,
        decay: float = 0.9996,
    ) -> None:
        super().__init__(decay, start)
        self.threshold, self.weight, self.zoom = threshold, weight, checked_zoom(zoom)
        self.look = Look(hue=0, mask=mask, block=block)

    def update(self, net: Any, done: int, total: int) -> None:
        super().update(net, done, total)
        if done == self.start:
            net.load_state_dict(self.net.state_dict(), strict=False)

    def loss(self, step: Step) -> dict[str, Tensor]:
        target = step.views['target']
        weak = zoomed(target, Zoom.draw(target.sizes, *self.zoom))
        teacher = step.over(weak, self.net)
        labels = above(teacher.detections(), self.threshold)
        student = step.over(self.look(weak._replace(truth=labels)))
        rois = student.rois(Matched(labels))
        terms = (
            *rpn_distillation(student.anchors(labels), teacher.rpn()),
            *roi_distillation(rois, teacher.rois(Given(rois.boxes))),
        )
        names = 'loss_rpn_cls', 'loss_rpn_bbox', 'loss_cls', 'loss_bbox'
        losses = {name: self.weight * term for name, term in zip(names, terms, strict=True)}
        return losses | {'pseudo_labels': per_image(labels)}
