"""UaDAN: Guan et al., "Uncertainty-Aware Unsupervised Domain Adaptation in Object Detection", 2021.

Equation numbers are the paper's; docs/methods/uadan.md lists the departures from it.
"""

import math
from typing import Any, Literal

import torch
import torch.nn.functional as F
from mmdet.registry import MODELS
from torch import Tensor

from mmda.errors import InputError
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
from mmda.models.passes import Pass, Step
from mmda.ops.reductions import masked_mean


def proposal_entropy(logits: Tensor) -> Tensor:
    """Eq. 5: the least binary entropy over a cell's anchors. Logits [B, N, A] to bits [B, N] in 0..1."""
    surest = logits.abs().amax(-1)  # entropy falls with the size of the logit
    return (F.softplus(-surest) + surest * torch.sigmoid(-surest)) / math.log(2)


def detection_entropy(logits: Tensor) -> Tensor:
    """Eq. 9: the entropy of an RoI's class distribution. Logits [B, R, K] to nats [B, R]."""
    log_q = logits.log_softmax(-1)
    return -(log_q.exp() * log_q).sum(-1)


@MODELS.register_module()
class UaDAN(Method):
    """Adversarial alignment of cells and of RoIs, each weighted by how unsure the detector is about it.

    Args:
        xi: The gate: an RoI is aligned only while the proposal entropy under it is below this, in bits.
        weighting: The released ``'code'``'s weights, the ``'paper'``'s equations, or ``'none'``.
        image_weight: Of the image-level loss; 0 leaves it out.
        instance_weight: Of the instance-level loss; 0 leaves it out.
        reversal: Strength of the reversed gradient that reaches the detector.
        ramp: The share of the run, 0 to 1, over which that strength rises from 0.
        image_hidden: Width of the image-level discriminator.
        instance_hidden: Width of the instance-level discriminator.
    """

    def __init__(
        self,
        xi: float = 0.5,
        weighting: Literal['code', 'paper', 'none'] = 'code',
        image_weight: float = 1.0,
        instance_weight: float = 1.0,
        reversal: float = 0.1,
        ramp: float = 0.0,
        image_hidden: int = 512,
        instance_hidden: int = 1024,
    ) -> None:
        super().__init__()
        if weighting not in ('code', 'paper', 'none'):
            raise InputError(f"UaDAN's weighting is {weighting!r}; it must be 'code', 'paper' or 'none'.")
        self.xi, self.weighting = xi, weighting
        self.image_weight, self.instance_weight = image_weight, instance_weight
        self.image_hidden, self.instance_hidden = image_hidden, instance_hidden
        self.reverse = GradientReversal(reversal, ramp)

    def setup(self, net: Any) -> None:
        require_trained_stage(net, self)
        self.image_head = image_discriminator(net.map_channels, self.image_hidden)
        self.instance_head = instance_discriminator(net.vector_channels, self.instance_hidden)

    def update(self, net: Any, done: int, total: int) -> None:
        self.reverse.advance(done / total)

    def loss(self, step: Step) -> dict[str, Tensor]:
        """Eq. 10, without the detection loss, which is a method of its own."""
        runs = {domain: step.run(domain) for domain in self.domains}
        entropy = {d: proposal_entropy(run.rpn().logits) for d, run in runs.items()}
        image = self._image_level(runs, entropy) if self.image_weight else {}
        return image | (self._instance_level(runs, entropy) if self.instance_weight else {})

    def _image_level(self, runs: dict[str, Pass], entropy: PerDomain) -> dict[str, Tensor]:
        """Eq. 3, as a mean over the cells of each level, then over the levels."""
        valid = {d: run.on_image() for d, run in runs.items()}
        peak = torch.maximum(*((entropy[d] * valid[d]).amax() for d in runs))
        weights = entropy
        if self.weighting == 'code':
            weights = {d: (entropy[d] + peak) / 2 for d in runs}
        elif self.weighting == 'none':
            weights = {d: torch.ones_like(entropy[d]) for d in runs}
        logits = {d: self.image_head(self.reverse(run.pyramid().cells)) for d, run in runs.items()}
        loss = mean_over_levels({d: weights[d] * domain_errors(logits[d], d) for d in runs}, runs)
        return {
            'loss_img': self.image_weight * loss,
            **accuracies('img', logits, valid),
            'img_weight': joint_mean(weights, valid),
            'entropy_max': peak,
            'feature_std': runs['target'].maps()[-1].detach().float().std(),
        }

    def _instance_level(self, runs: dict[str, Pass], entropy: PerDomain) -> dict[str, Tensor]:
        """Eq. 6, on the source's RoIs of the detection loss and as many random target proposals."""
        rois = sampled_rois(runs)
        valid = {d: rois[d].boxes.valid for d in runs}
        weights = {d: detection_entropy(rois[d].logits.detach()) for d in runs}
        if self.weighting == 'code':
            weights['target'] = (10 * weights['target'] / math.log(rois['target'].logits.shape[-1])).clamp(
                max=1
            )
            weights['source'] = masked_mean(weights['target'], valid['target']).expand_as(valid['source'])
        elif self.weighting == 'none':
            weights = {d: torch.ones_like(weights[d]) for d in runs}
        gate = {
            d: (run.box_means(entropy[d], rois[d].boxes) < self.xi).float() for d, run in runs.items()
        }  # Eq. 8
        logits = {d: self.instance_head(self.reverse(rois[d].vectors)) for d in runs}
        loss = joint_mean({d: gate[d] * weights[d] * domain_errors(logits[d], d) for d in runs}, valid)
        return {
            'loss_ins': self.instance_weight * loss,
            **accuracies('ins', logits, valid),
            'ins_weight': joint_mean(weights, valid),
            'gate_open': joint_mean(gate, valid),
        }
