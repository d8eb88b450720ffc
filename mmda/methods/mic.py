"""MIC: Hoyer et al., "Masked Image Consistency for Context-Enhanced Domain Adaptation", 2023.

Its detector also has the alignment of sada.py. docs/methods/teachers.md lists the departures from it.
"""

from typing import Any

from mmdet.registry import MODELS
from torch import Tensor

from mmda.methods.strong import Look
from mmda.methods.supervised import anchor_errors, roi_errors
from mmda.methods.teacher import Teacher, above, per_image
from mmda.models.passes import Matched, Step
from mmda.ops.reductions import masked_mean


@MODELS.register_module()
class MIC(Teacher):
    """The student must find the teacher's objects in a target image that is half masked. It has no burn-in.

    Args:
        threshold: The least score of a pseudo-label.
        weight: Of the two classification losses on the masked image. Its boxes are not regressed.
        mask: The share of blocks that is masked.
        block: Their width, in pixels.
        decay: Of the teacher's average.
    """

    def __init__(
        self,
        threshold: float = 0.8,
        weight: float = 1.0,
        mask: float = 0.5,
        block: int = 32,
        decay: float = 0.9,
    ) -> None:
        super().__init__(decay)
        self.threshold, self.weight = threshold, weight
        self.look = Look(jitter=0.2, hue=0.2, grey=0, blur=(0.15, 1.15), mask=mask, block=block)

    def loss(self, step: Step) -> dict[str, Tensor]:
        labels = above(self.teach(step).detections(), self.threshold)
        student = step.over(self.look(step.views['target']._replace(truth=labels), step.net.mean_colour))
        labelled = labels.valid.any(1, keepdim=True)  # an image without pseudo-labels is skipped
        anchors, rois = student.anchors(labels), student.rois(Matched(labels))
        objectness, certainty = anchors.logits.sigmoid(), rois.logits.detach().softmax(-1).amax(-1)
        rpn_cls = masked_mean(objectness * anchor_errors(anchors), anchors.targets.valid & labelled)
        cls = masked_mean(certainty * roi_errors(rois), rois.boxes.valid & labelled)
        return {
            'loss_rpn_cls': self.weight * rpn_cls,
            'loss_cls': self.weight * cls,
            'pseudo_labels': per_image(labels),
        }

    def deploy(self, net: Any) -> Any:
        """The student, as in the paper's code."""
        return net
