"""SWDA: Saito et al., "Strong-Weak Distribution Alignment for Adaptive Object Detection", 2019.

The defaults are those of the released code; see docs/methods/swda.md.
"""

from itertools import pairwise
from typing import Any

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn

from mmda.methods.discriminators import (
    GradientReversal,
    accuracies,
    domain_errors,
    linear,
    require_trained_stage,
)
from mmda.models.method import Method
from mmda.models.passes import Pass, Step
from mmda.models.roi_head import Rois
from mmda.ops.reductions import masked_mean

_LOCAL, _GLOBAL = 0, 2  # the backbone's stages c2 and c4


def local_errors(logits: Tensor, domain: str) -> Tensor:
    """The strong, least-squares loss: the squared probability of the wrong domain."""
    return (-logits.float() if domain == 'source' else logits.float()).sigmoid().square()


def focal_errors(logits: Tensor, domain: str, gamma: float) -> Tensor:
    """The weak, focal loss, which all but ignores an image whose domain is easy to tell."""
    errors = domain_errors(logits, domain)
    wrong = -torch.expm1(-errors)
    return wrong.clamp(min=1e-12).pow(gamma) * errors


def _global_block(inputs: int, outputs: int) -> list[nn.Module]:
    return [
        nn.Conv2d(inputs, outputs, 3, 2, 1, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(),
        nn.Dropout(0.5),
    ]


@MODELS.register_module()
class SWDA(Method):
    """Strong alignment of low-level cells, and weak alignment of whole images. The target needs no RPN.

    Args:
        weight: Of both losses; the paper's eta.
        gamma: Of the focal loss.
        local: Whether to align cells. That needs ``frozen_stages=0``.
        context: Whether the box head also reads the discriminators' last hidden layers. Prediction then
            needs the discriminators.
        reversal: Strength of the reversed gradient that reaches the detector.
        hidden: Width of those layers. The ones before are two and four times as wide.
    """

    def __init__(
        self,
        weight: float = 1.0,
        gamma: float = 5.0,
        local: bool = True,
        context: bool = True,
        reversal: float = 1.0,
        hidden: int = 128,
    ) -> None:
        super().__init__()
        self.weight, self.gamma, self.local, self.predicts, self.hidden = (
            weight,
            gamma,
            local,
            context,
            hidden,
        )
        self.context_channels = context * (1 + local) * hidden
        self.reverse = GradientReversal(reversal)

    def setup(self, net: Any) -> None:
        hidden = self.hidden
        if self.local:
            require_trained_stage(net, self, _LOCAL)
            first = linear(net.stage_channels(_LOCAL), 2 * hidden, 0.01, bias=False)
            self.local_body = nn.Sequential(
                first, nn.ReLU(), linear(2 * hidden, hidden, 0.01, bias=False), nn.ReLU()
            )
            self.local_head = linear(hidden, 1, 0.01, bias=False)
        require_trained_stage(net, self, _GLOBAL)
        widths = net.stage_channels(_GLOBAL), 4 * hidden, hidden, hidden
        self.global_body = nn.Sequential(
            *(layer for pair in pairwise(widths) for layer in _global_block(*pair))
        )
        self.global_head = nn.Linear(hidden, 2)
        if self.predicts:
            self.context_logits = linear(self.context_channels, net.class_count + 1, 0.01, bias=False)
            self.context_deltas = linear(
                self.context_channels, net.roi_head.bbox_head.fc_reg.out_features, 0.001, bias=False
            )

    def context(self, run: Pass) -> Tensor:
        """[B, D]: the mean of each discriminator's last hidden layer. The backbone gets no gradient."""
        parts = [self.global_body(run.stages()[_GLOBAL].detach()).float().mean((2, 3))]
        if self.local:
            cells = self.local_body(run.stages()[_LOCAL].detach().permute(0, 2, 3, 1))
            parts.append(masked_mean(cells.float(), run.on_stage(_LOCAL)[..., None], (1, 2)))
        return torch.cat(parts, 1)

    def adjust(self, run: Pass, rois: Rois) -> Rois:
        """Appending the context to each RoI's vector before a linear layer adds an offset per image."""
        if not self.predicts:
            return rois
        context = run.once(self.context)[:, None]
        deltas = self.context_deltas(context).float().unflatten(-1, (-1, 4))
        return rois._replace(
            logits=rois.logits + self.context_logits(context).float(), deltas=rois.deltas + deltas
        )

    def loss(self, step: Step) -> dict[str, Tensor]:
        runs = {domain: step.run(domain) for domain in self.domains}
        return self._global_level(runs) | (self._local_level(runs) if self.local else {})

    def _local_level(self, runs: dict[str, Pass]) -> dict[str, Tensor]:
        cells = {d: self.reverse(run.stages()[_LOCAL]).permute(0, 2, 3, 1) for d, run in runs.items()}
        logits = {d: self.local_head(self.local_body(cells[d]))[..., 0] for d in runs}
        valid = {d: run.on_stage(_LOCAL) for d, run in runs.items()}
        loss = torch.stack([masked_mean(local_errors(logits[d], d), valid[d]) for d in runs]).mean()
        return {'loss_local': self.weight * loss, **accuracies('local', logits, valid)}

    def _global_level(self, runs: dict[str, Pass]) -> dict[str, Tensor]:
        logits = {}
        for domain, run in runs.items():  # one at a time, so each has its own batch statistics
            pair = self.global_head(
                self.global_body(self.reverse(run.stages()[_GLOBAL])).mean((2, 3))
            ).float()
            logits[domain] = pair[:, 0] - pair[:, 1]  # a softmax over two is the sigmoid of their difference
        loss = torch.stack([focal_errors(logits[d], d, self.gamma).mean() for d in runs]).mean()
        every = {d: torch.ones_like(logits[d], dtype=torch.bool) for d in runs}
        return {'loss_global': self.weight * loss, **accuracies('global', logits, every)}
