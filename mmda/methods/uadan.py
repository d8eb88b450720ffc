"""UaDAN: Guan et al., "Uncertainty-Aware Unsupervised Domain Adaptation in Object Detection", 2021.

Equation numbers are the paper's; docs/uadan.md lists where its released code, and this file, depart from it.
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
    domain_accuracy,
    domain_errors,
    image_discriminator,
    instance_discriminator,
)
from mmda.models.method import Method
from mmda.models.passes import Matched, Pass, Random, Step
from mmda.ops.reductions import masked_mean

PerDomain = dict[str, Tensor]


def proposal_entropy(logits: Tensor) -> Tensor:
    """Eq. 5: the least binary entropy over a cell's anchors. Logits [B, N, A] to bits [B, N] in 0..1."""
    surest = logits.abs().amax(-1)  # entropy falls with the size of the logit
    return (F.softplus(-surest) + surest * torch.sigmoid(-surest)) / math.log(2)


def detection_entropy(logits: Tensor) -> Tensor:
    """Eq. 9: the entropy of an RoI's class distribution. Logits [B, R, K] to nats [B, R]."""
    log_q = logits.log_softmax(-1)
    return -(log_q.exp() * log_q).sum(-1)


def joint_mean(values: PerDomain, valid: PerDomain) -> Tensor:
    """The mean over the valid entries of both domains together."""
    return masked_mean(*(torch.cat([part.flatten() for part in parts.values()]) for parts in (values, valid)))


@MODELS.register_module()
class UaDAN(Method):
    """Adversarial alignment of cells and of RoIs, each weighted by how unsure the detector is about it.

    Args:
        xi: The gate: an RoI is aligned only while the proposal entropy under it is below this, in bits.
        weighting: ``'code'`` for the released code's weights, ``'paper'`` for the paper's equations.
        image_weight: Of the image-level loss.
        instance_weight: Of the instance-level loss.
        reversal: Strength of the reversed gradient that reaches the detector.
        ramp: The share of the run, 0 to 1, over which that strength rises from 0.
        image_hidden: Width of the image-level discriminator.
        instance_hidden: Width of the instance-level discriminator.
    """

    def __init__(
        self,
        xi: float = 0.5,
        weighting: Literal['code', 'paper'] = 'code',
        image_weight: float = 1.0,
        instance_weight: float = 1.0,
        reversal: float = 0.1,
        ramp: float = 0.0,
        image_hidden: int = 512,
        instance_hidden: int = 1024,
    ) -> None:
        super().__init__()
        if weighting not in ('code', 'paper'):
            raise InputError(f"UaDAN's weighting is {weighting!r}; it must be 'code' or 'paper'.")
        self.xi, self.weighting = xi, weighting
        self.image_weight, self.instance_weight = image_weight, instance_weight
        self.image_hidden, self.instance_hidden = image_hidden, instance_hidden
        self.reverse = GradientReversal(reversal, ramp)

    def setup(self, net: Any) -> None:
        self.image_head = image_discriminator(net.map_channels, self.image_hidden)
        self.instance_head = instance_discriminator(net.vector_channels, self.instance_hidden)

    def update(self, net: Any, done: int, total: int) -> None:
        self.reverse.advance(done / total)

    def loss(self, step: Step) -> dict[str, Tensor]:
        """Eq. 10, without the detection loss, which is a method of its own."""
        runs = {domain: step.run(domain) for domain in self.domains}
        entropy = {d: proposal_entropy(run.rpn().logits) for d, run in runs.items()}
        return self._image_level(runs, entropy) | self._instance_level(runs, entropy)

    def _image_level(self, runs: dict[str, Pass], entropy: PerDomain) -> dict[str, Tensor]:
        """Eq. 3, as a mean over the cells of each level, then over the levels."""
        valid = {d: run.on_image() for d, run in runs.items()}
        peak = torch.maximum(*((entropy[d] * valid[d]).amax() for d in runs))
        weights = {d: (entropy[d] + peak) / 2 for d in runs} if self.weighting == 'code' else entropy
        logits = {d: self.image_head(self.reverse(run.pyramid().cells)) for d, run in runs.items()}
        errors = {d: weights[d] * domain_errors(logits[d], d) for d in runs}

        def by_level(values: PerDomain) -> list[PerDomain]:
            levels = zip(*(values[d].split(run.pyramid().counts, 1) for d, run in runs.items()), strict=True)
            return [dict(zip(runs, level, strict=True)) for level in levels]

        loss = torch.stack(list(map(joint_mean, by_level(errors), by_level(valid)))).mean()
        return {
            'loss_img': self.image_weight * loss,
            **{f'img_acc_{d}': domain_accuracy(logits[d], valid[d], d) for d in runs},
            'img_weight': joint_mean(weights, valid),
            'entropy_max': peak,
            'feature_std': runs['target'].maps()[-1].detach().float().std(),
        }

    def _instance_level(self, runs: dict[str, Pass], entropy: PerDomain) -> dict[str, Tensor]:
        """Eq. 6, on the source's RoIs of the detection loss and as many random target proposals."""
        source, target = runs['source'], runs['target']
        assert source.view.truth is not None
        rois = {
            'source': source.rois(Matched(source.view.truth)),
            'target': target.rois(Random(target.net.train_cfg.rcnn.sampler.num)),
        }
        valid = {d: rois[d].boxes.valid for d in runs}
        weights = {d: detection_entropy(rois[d].logits.detach()) for d in runs}
        if self.weighting == 'code':
            weights['target'] = (10 * weights['target'] / math.log(rois['target'].logits.shape[-1])).clamp(
                max=1
            )
            weights['source'] = masked_mean(weights['target'], valid['target']).expand_as(valid['source'])
        gate = {
            d: (run.box_means(entropy[d], rois[d].boxes) < self.xi).float() for d, run in runs.items()
        }  # Eq. 8
        logits = {d: self.instance_head(self.reverse(rois[d].vectors)) for d in runs}
        loss = joint_mean({d: gate[d] * weights[d] * domain_errors(logits[d], d) for d in runs}, valid)
        return {
            'loss_ins': self.instance_weight * loss,
            **{f'ins_acc_{d}': domain_accuracy(logits[d], valid[d], d) for d in runs},
            'ins_weight': joint_mean(weights, valid),
            'gate_open': joint_mean(gate, valid),
        }
