"""Parts that aligning methods share. A discriminator's logit is high for the source domain."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmda.errors import InputError
from mmda.models.passes import Matched, Pass, Random
from mmda.models.roi_head import Rois
from mmda.ops.dropout import Dropout
from mmda.ops.reductions import masked_mean

PerDomain = dict[str, Tensor]


class _Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, strength: Tensor) -> Tensor:
        ctx.save_for_backward(strength)
        return x.view_as(x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:  # type: ignore[override]
        return grad * -ctx.saved_tensors[0], None


class GradientReversal(nn.Module):
    """The identity, whose gradient is multiplied by ``-strength``.

    Args:
        strength: Scales the detector's gradient only, unlike a loss weight.
        ramp: The share of the run, 0 to 1, over which the strength rises linearly from 0.
    """

    current: Tensor

    def __init__(self, strength: float, ramp: float = 0.0) -> None:
        super().__init__()
        self.strength, self.ramp = strength, ramp
        self.register_buffer('current', torch.tensor(0.0 if ramp else float(strength)))

    def advance(self, progress: float) -> None:
        """Set the strength for the point ``progress`` (0 to 1) of the run."""
        if self.ramp:
            self.current.fill_(self.strength * min(1.0, progress / self.ramp))

    def forward(self, x: Tensor) -> Tensor:
        return _Reverse.apply(x, self.current)


def linear(inputs: int, outputs: int, std: float, bias: bool = True) -> nn.Linear:
    """A layer with normal weights of deviation ``std``, and a bias that starts at 0."""
    layer = nn.Linear(inputs, outputs, bias)
    nn.init.normal_(layer.weight, std=std)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer


def image_discriminator(channels: int, hidden: int) -> nn.Module:
    """DA-Faster's two 1x1 convolutions, as linear layers on cells: [B, N, channels] to [B, N]."""
    return nn.Sequential(linear(channels, hidden, 0.001), nn.ReLU(), linear(hidden, 1, 0.001), nn.Flatten(-2))


def instance_discriminator(channels: int, hidden: int) -> nn.Module:
    """DA-Faster's three layers on RoI vectors: [B, R, channels] to [B, R]."""
    return nn.Sequential(
        *(linear(channels, hidden, 0.01), nn.ReLU(), Dropout(0.5)),
        *(linear(hidden, hidden, 0.01), nn.ReLU(), Dropout(0.5)),
        *(linear(hidden, 1, 0.05), nn.Flatten(-2)),
    )


def domain_errors(logits: Tensor, domain: str) -> Tensor:
    """The binary cross-entropy of each of ``logits`` against ``domain``, in float32."""
    return F.softplus(-logits.float() if domain == 'source' else logits.float())


def domain_accuracy(logits: Tensor, valid: Tensor, domain: str) -> Tensor:
    """The share, 0 to 1, of the ``valid`` logits that name ``domain``."""
    return masked_mean(((logits > 0) == (domain == 'source')).float(), valid)


def accuracies(prefix: str, logits: PerDomain, valid: PerDomain) -> dict[str, Tensor]:
    """A discriminator's accuracy on each domain, under the keys that are logged."""
    return {f'{prefix}_acc_{d}': domain_accuracy(logits[d], valid[d], d) for d in logits}


def joint_mean(values: PerDomain, valid: PerDomain) -> Tensor:
    """The mean over the valid entries of both domains together."""
    flat, mask = (torch.cat([part.flatten() for part in parts.values()]) for parts in (values, valid))
    return masked_mean(flat, mask)


def mean_over_levels(values: PerDomain, runs: dict[str, Pass]) -> Tensor:
    """The joint mean of per-cell ``values`` [B, N] on each level of the pyramid, averaged over the levels."""

    def by_level(cells: PerDomain) -> list[PerDomain]:
        levels = zip(*(cells[d].split(run.pyramid().counts, 1) for d, run in runs.items()), strict=True)
        return [dict(zip(runs, level, strict=True)) for level in levels]

    valid = {d: run.on_image() for d, run in runs.items()}
    return torch.stack(list(map(joint_mean, by_level(values), by_level(valid)))).mean()


def sampled_rois(runs: dict[str, Pass]) -> dict[str, Rois]:
    """The source's RoIs of the detection loss, and as many random proposals of the target."""
    source, target = runs['source'], runs['target']
    count = target.net.train_cfg.rcnn.sampler.num
    return {'source': source.rois(Matched(source.truth)), 'target': target.rois(Random(count))}


def require_trained_stage(net: Any, method: nn.Module, index: int | None = None) -> None:
    """Refuse to align the backbone's stage ``index``, or the maps that the heads read, if they are frozen."""
    if index is None:
        if net.with_neck:
            return
        index = net.backbone.out_indices[-1]
    name = type(method).__name__
    if not 0 <= index < net.backbone.num_stages:
        raise InputError(f'{name} aligns stage c{index + 2}, which this backbone lacks.')
    if index < net.backbone.frozen_stages:
        raise InputError(
            f'{name} aligns stage c{index + 2}, which is frozen and so cannot adapt. '
            f'Set model.backbone.frozen_stages to {index} or less.'
        )
