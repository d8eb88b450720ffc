"""DA-Faster: Chen et al., "Domain Adaptive Faster R-CNN for Object Detection in the Wild", 2018.

The defaults are those of the PyTorch code that the authors link to; see docs/methods/da_faster.md.
"""

from typing import Any

from mmdet.registry import MODELS
from torch import Tensor

from mmda.methods.discriminators import (
    GradientReversal,
    PerDomain,
    accuracies,
    domain_errors,
    image_discriminator,
    instance_discriminator,
    joint_mean,
    mean_over_levels,
    require_trained_stage,
    sampled_rois,
)
from mmda.models.method import Method
from mmda.models.passes import Step
from mmda.ops.reductions import masked_mean


def disagreement(image_logits: Tensor, on_image: Tensor, instance_logits: Tensor) -> Tensor:
    """How far each RoI's domain probability [B, R] is from the mean over its image's cells [B, N]."""
    of_image = masked_mean(image_logits.float().sigmoid(), on_image, 1)
    return (of_image[:, None] - instance_logits.float().sigmoid()).abs()


@MODELS.register_module()
class DAFaster(Method):
    """Adversarial alignment of cells and of RoIs, with the two discriminators held to agree.

    Args:
        image_weight: Of the image-level loss.
        instance_weight: Of the instance-level loss.
        consistency_weight: Of the consistency loss.
        reversal: Strength of the gradient that reaches the detector: reversed, except for consistency.
        image_hidden: Width of the image-level discriminator.
        instance_hidden: Width of the instance-level discriminator.
    """

    def __init__(
        self,
        image_weight: float = 1.0,
        instance_weight: float = 1.0,
        consistency_weight: float = 0.1,
        reversal: float = 0.1,
        image_hidden: int = 512,
        instance_hidden: int = 1024,
    ) -> None:
        super().__init__()
        self.image_weight, self.instance_weight, self.consistency_weight = (
            image_weight,
            instance_weight,
            consistency_weight,
        )
        self.image_hidden, self.instance_hidden = image_hidden, instance_hidden
        self.reverse, self.attenuate = GradientReversal(reversal), GradientReversal(-reversal)

    def setup(self, net: Any) -> None:
        require_trained_stage(net, self)
        self.image_head = image_discriminator(net.map_channels, self.image_hidden)
        self.instance_head = instance_discriminator(net.vector_channels, self.instance_hidden)

    def loss(self, step: Step) -> dict[str, Tensor]:
        runs = {domain: step.run(domain) for domain in self.domains}
        rois = sampled_rois(runs)
        on_image, valid = {d: runs[d].on_image() for d in runs}, {d: rois[d].boxes.valid for d in runs}

        def discriminate(scale: GradientReversal) -> tuple[PerDomain, PerDomain]:
            image = {d: self.image_head(scale(runs[d].pyramid().cells)) for d in runs}
            return image, {d: self.instance_head(scale(rois[d].vectors)) for d in runs}

        image, instance = discriminate(self.reverse)
        image_again, instance_again = discriminate(self.attenuate)
        apart = {d: disagreement(image_again[d], on_image[d], instance_again[d]) for d in runs}
        return {
            'loss_img': self.image_weight
            * mean_over_levels({d: domain_errors(image[d], d) for d in runs}, runs),
            'loss_ins': self.instance_weight
            * joint_mean({d: domain_errors(instance[d], d) for d in runs}, valid),
            'loss_cst': self.consistency_weight * joint_mean(apart, valid),
            **accuracies('img', image, on_image),
            **accuracies('ins', instance, valid),
        }
