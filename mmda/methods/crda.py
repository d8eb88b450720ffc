"""CRDA: Xu et al., "Exploring Categorical Regularization for Domain Adaptive Object Detection", 2020.

This is its stronger form, on top of SWDA; see docs/methods/crda.md.
"""

from typing import Any

import torch
import torch.nn.functional as F
from mmdet.registry import MODELS
from torch import Tensor, nn

from mmda.methods.discriminators import GradientReversal, accuracies, domain_errors, instance_discriminator
from mmda.methods.swda import SWDA
from mmda.models.passes import Matched, Pass, Step, Top
from mmda.ops.reductions import masked_mean
from mmda.structures import Boxes


def classes_present(truth: Boxes, count: int) -> Tensor:
    """[B, count]: 1 where an image has a box of that class."""
    is_class = truth.labels[..., None] == torch.arange(count, device=truth.labels.device)
    return (is_class & truth.valid[..., None]).any(1).float()


@torch.no_grad()
def inconsistency_weights(image_logits: Tensor, roi_logits: Tensor) -> Tensor:
    """CCR: [B, R] in 1..e, high where an RoI and its image disagree on the RoI's class; 1 for background.

    Takes the image's [B, C] and the RoIs' [B, R, C + 1] logits.
    """
    confidence, label = roi_logits.softmax(-1).max(-1)
    is_object = label < image_logits.shape[1]
    of_image = image_logits.sigmoid().gather(1, label * is_object)
    return ((of_image - confidence).abs() * is_object).exp()


@MODELS.register_module()
class CRDA(SWDA):
    """SWDA, plus an image-level classifier (ICR) and RoI alignment weighted by disagreement with it (CCR).

    Args:
        icr_weight: Of the image-level classification loss.
        instance_weight: Of the instance-level adversarial loss.
        instance_reversal: Strength of that loss's reversed gradient.
        instance_hidden: Width of its discriminator.
        target_rois: The best proposals per target image that it sees.
        **swda: The arguments of :class:`SWDA`.
    """

    def __init__(
        self,
        icr_weight: float = 1.0,
        instance_weight: float = 0.1,
        instance_reversal: float = 0.1,
        instance_hidden: int = 1024,
        target_rois: int = 300,
        **swda: Any,
    ) -> None:
        super().__init__(**swda)
        self.icr_weight, self.instance_weight = icr_weight, instance_weight
        self.instance_hidden, self.target_rois = instance_hidden, target_rois
        self.reverse_instances = GradientReversal(instance_reversal)

    def setup(self, net: Any) -> None:
        super().setup(net)
        self.last_stage = net.backbone.num_stages - 1
        self.image_classifier = nn.Linear(net.stage_channels(self.last_stage), net.class_count)
        self.instance_head = instance_discriminator(
            net.vector_channels + self.context_channels, self.instance_hidden
        )

    def _image_logits(self, run: Pass) -> Tensor:
        mean = masked_mean(
            run.stages()[self.last_stage].float(), run.on_stage(self.last_stage)[:, None], (2, 3)
        )
        return self.image_classifier(mean).float()

    def _domain_logits(self, run: Pass, vectors: Tensor) -> Tensor:
        vectors = self.reverse_instances(vectors)
        if self.predicts:
            context = run.once(self.context).detach().to(vectors.dtype)
            vectors = torch.cat([vectors, context[:, None].expand(-1, vectors.shape[1], -1)], -1)
        return self.instance_head(vectors)

    def loss(self, step: Step) -> dict[str, Tensor]:
        source, target = step.run('source'), step.run('target')
        present = classes_present(source.truth, source.net.class_count)
        icr = F.binary_cross_entropy_with_logits(self._image_logits(source), present)

        rois = {'source': source.rois(Matched(source.truth)), 'target': target.rois(Top(self.target_rois))}
        valid = {d: rois[d].boxes.valid for d in rois}
        logits = {d: self._domain_logits(step.run(d), rois[d].vectors) for d in rois}
        weights = inconsistency_weights(self._image_logits(target), rois['target'].logits)
        instance = masked_mean(domain_errors(logits['source'], 'source'), valid['source'])
        instance = instance + masked_mean(
            weights * domain_errors(logits['target'], 'target'), valid['target']
        )
        return super().loss(step) | {
            'loss_icr': self.icr_weight * icr,
            'loss_ins': self.instance_weight * instance,
            **accuracies('ins', logits, valid),
            'ccr_weight': masked_mean(weights, valid['target']),
        }
