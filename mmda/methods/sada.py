"""SADA: Chen et al., "Scale-Aware Domain Adaptive Faster R-CNN", 2021, as MIC's detector uses it."""

from typing import Any

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn

from mmda.methods.discriminators import (
    GradientReversal,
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
from mmda.models.passes import Pass, Step
from mmda.models.roi_head import Rois, roi_levels


@MODELS.register_module()
class SADA(Method):
    """DA-Faster with a pair of discriminators for each level of the pyramid.

    Args:
        weight: Of each of the image-level, instance-level and consistency losses.
        image_reversal: Strength of the reversed gradient that reaches the maps.
        instance_reversal: The same for the RoI vectors. Consistency sends a tenth of each, not reversed.
        image_hidden: Width of the image-level discriminators.
        instance_hidden: Width of the instance-level discriminators.
    """

    def __init__(
        self,
        weight: float = 1.0,
        image_reversal: float = 0.025,
        instance_reversal: float = 0.1,
        image_hidden: int = 512,
        instance_hidden: int = 1024,
    ) -> None:
        super().__init__()
        self.weight, self.image_hidden, self.instance_hidden = weight, image_hidden, instance_hidden
        self.reverse, self.attenuate = (
            nn.ModuleList(GradientReversal(factor * own) for own in (image_reversal, instance_reversal))
            for factor in (1, -0.1)
        )

    def setup(self, net: Any) -> None:
        require_trained_stage(net, self)
        self.image_heads = nn.ModuleList(
            image_discriminator(net.map_channels, self.image_hidden) for _ in net.base_anchors
        )
        self.instance_heads = nn.ModuleList(
            instance_discriminator(net.vector_channels, self.instance_hidden)
            for _ in range(net.roi_head.bbox_roi_extractor.num_inputs)
        )

    def _discriminate(self, run: Pass, rois: Rois, scales: nn.ModuleList) -> tuple[Tensor, Tensor]:
        """Logits [B, N] of the cells and [B, R] of the RoIs, each from the discriminator of its level."""
        cells, vectors = scales[0](run.pyramid().cells), scales[1](rois.vectors)
        levels = zip(self.image_heads, cells.split(run.pyramid().counts, 1), strict=True)
        of_all = torch.stack([head(vectors) for head in self.instance_heads])
        own = roi_levels(run.net.roi_head, rois.boxes.xyxy)
        return torch.cat([head(level) for head, level in levels], 1), of_all.gather(0, own[None])[0]

    def loss(self, step: Step) -> dict[str, Tensor]:
        runs = {domain: step.run(domain) for domain in self.domains}
        rois = sampled_rois(runs)
        image, instance, apart = {}, {}, {}
        for d, run in runs.items():
            image[d], instance[d] = self._discriminate(run, rois[d], self.reverse)
            cells, own = (
                logits.float().sigmoid() for logits in self._discriminate(run, rois[d], self.attenuate)
            )
            apart[d] = (run.box_means(cells, rois[d].boxes) - own).abs()
        valid = {d: rois[d].boxes.valid for d in runs}
        return {
            'loss_img': self.weight * mean_over_levels({d: domain_errors(image[d], d) for d in runs}, runs),
            'loss_ins': self.weight * joint_mean({d: domain_errors(instance[d], d) for d in runs}, valid),
            'loss_cst': self.weight * joint_mean(apart, valid),
            **accuracies('img', image, {d: run.on_image() for d, run in runs.items()}),
            **accuracies('ins', instance, valid),
        }
