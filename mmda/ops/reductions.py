"""Means that several parts share."""

import torch
from torch import Tensor


def masked_mean(values: Tensor, mask: Tensor, dim: int | tuple[int, ...] | None = None) -> Tensor:
    """The mean where ``mask`` holds, or 0 if nowhere. It may broadcast only outside ``dim``."""
    return torch.where(mask, values, 0.0).sum(dim) / mask.sum(dim).clamp(min=1)


def discrepancy(first: Tensor, second: Tensor) -> Tensor:
    """MCD's mean absolute difference of two classifiers' probabilities. Logits [B, K, ...] to [B, ...]."""
    return (first.softmax(1) - second.softmax(1)).abs().mean(1)
