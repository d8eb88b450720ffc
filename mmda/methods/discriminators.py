"""Parts that adversarial methods share. A discriminator's logit is high for the source domain."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmda.ops.reductions import masked_mean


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


def _linear(inputs: int, outputs: int, std: float) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.normal_(layer.weight, std=std)
    nn.init.zeros_(layer.bias)
    return layer


def image_discriminator(channels: int, hidden: int) -> nn.Module:
    """DA-Faster's two 1x1 convolutions, as linear layers on cells: [B, N, channels] to [B, N]."""
    return nn.Sequential(
        _linear(channels, hidden, 0.001), nn.ReLU(), _linear(hidden, 1, 0.001), nn.Flatten(-2)
    )


def instance_discriminator(channels: int, hidden: int) -> nn.Module:
    """DA-Faster's three layers on RoI vectors: [B, R, channels] to [B, R]."""
    return nn.Sequential(
        *(_linear(channels, hidden, 0.01), nn.ReLU(), nn.Dropout(0.5)),
        *(_linear(hidden, hidden, 0.01), nn.ReLU(), nn.Dropout(0.5)),
        *(_linear(hidden, 1, 0.05), nn.Flatten(-2)),
    )


def domain_errors(logits: Tensor, domain: str) -> Tensor:
    """The binary cross-entropy of each of ``logits`` against ``domain``, in float32."""
    return F.softplus(-logits.float() if domain == 'source' else logits.float())


def domain_accuracy(logits: Tensor, valid: Tensor, domain: str) -> Tensor:
    """The share, 0 to 1, of the ``valid`` logits that name ``domain``."""
    return masked_mean(((logits > 0) == (domain == 'source')).float(), valid)
