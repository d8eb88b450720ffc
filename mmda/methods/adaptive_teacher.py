"""Adaptive Teacher: Li et al., "Cross-Domain Adaptive Teacher for Object Detection", 2022.

docs/methods/teachers.md lists the departures from it.
"""

from itertools import pairwise
from typing import Any

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn

from mmda.methods.discriminators import GradientReversal, accuracies, domain_errors, require_trained_stage
from mmda.methods.strong import Look
from mmda.methods.supervised import detection_losses
from mmda.methods.teacher import Teacher, above, per_image
from mmda.models.method import Method
from mmda.models.passes import Step
from mmda.ops.reductions import masked_mean

_STRONG = Look(erase=True)


@MODELS.register_module()
class StrongCopy(Method):
    """The detection loss once more, on a strong view of the source. It runs through burn-in too."""

    domains = ('source',)

    def __init__(self, weight: float = 1.0) -> None:
        super().__init__()
        self.weight = weight

    def loss(self, step: Step) -> dict[str, Tensor]:
        run = step.over(_STRONG(step.views['source']))
        return {'loss': self.weight * torch.stack([*detection_losses(run, run.truth).values()]).sum()}


@MODELS.register_module()
class AdaptiveTeacher(Teacher):
    """Hard pseudo-labels for a strong view of the target, and a discriminator on the weak views.

    Args:
        start: The end of burn-in, when the teacher is copied from the student.
        threshold: The least score of a pseudo-label.
        weight: Of the two classification losses on the target. Its boxes are not regressed.
        domain_weight: Of the discriminator's loss.
        hidden: Width of the discriminator's first layer. The next two are half as wide.
        decay: Of the teacher's average.
    """

    def __init__(
        self,
        start: int = 20000,
        threshold: float = 0.8,
        weight: float = 1.0,
        domain_weight: float = 0.1,
        hidden: int = 256,
        decay: float = 0.9996,
    ) -> None:
        super().__init__(decay, start)
        self.threshold, self.weight, self.domain_weight, self.hidden = (
            threshold,
            weight,
            domain_weight,
            hidden,
        )
        self.copies_until, self.reverse = self.start, GradientReversal(1.0)

    def setup(self, net: Any) -> None:
        super().setup(net)
        self.stage = net.backbone.out_indices[-1]
        require_trained_stage(net, self, self.stage)
        widths = net.stage_channels(self.stage), self.hidden, self.hidden // 2, self.hidden // 2, 1
        layers = [
            part for ends in pairwise(widths) for part in (nn.Conv2d(*ends, 3, padding=1), nn.LeakyReLU(0.2))
        ]
        self.discriminator = nn.Sequential(*layers[:-1], nn.Flatten(0, 1))

    def loss(self, step: Step) -> dict[str, Tensor]:
        labels = above(self.teach(step).detections(), self.threshold)
        terms = detection_losses(step.over(_STRONG(step.views['target']._replace(truth=labels))), labels)

        runs = {domain: step.run(domain) for domain in self.domains}
        logits = {d: self.discriminator(self.reverse(run.stages()[self.stage])) for d, run in runs.items()}
        valid = {d: run.on_stage(self.stage) for d, run in runs.items()}
        source, target = (masked_mean(domain_errors(logits[d], d), valid[d]) for d in runs)
        return {
            'loss_rpn_cls': self.weight * terms['loss_rpn_cls'],
            'loss_cls': self.weight * terms['loss_cls'],
            'loss_img': self.domain_weight * (source + target),
            **accuracies('img', logits, valid),
            'pseudo_labels': per_image(labels),
        }
