"""Runs MMDetection's ResNet modules with frozen batch norm folded into the convolutions."""

from collections.abc import Iterable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def cast(x: Tensor) -> Tensor:
    """``x`` in the type that autocast computes convolutions in, if autocast is on."""
    device = x.device.type
    return (
        x.to(torch.get_autocast_dtype(device))
        if device != 'meta' and torch.is_autocast_enabled(device)
        else x
    )


class Folder:
    """Applies a convolution and its norm. Folded weights are kept, so make a new one after each update."""

    def __init__(self) -> None:
        self._folded: dict[nn.Module, tuple[Tensor, Tensor]] = {}

    @staticmethod
    def folds(norm: nn.Module) -> bool:
        """Whether ``norm`` is an affine map per channel."""
        return isinstance(norm, nn.BatchNorm2d | nn.SyncBatchNorm) and not norm.training

    def weights(self, conv: Any, norm: Any) -> tuple[Tensor, Tensor]:
        """Weight and bias of the folded convolution. Gradients flow to both modules."""
        if conv not in self._folded:
            scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
            weight, bias = conv.weight * scale.view(-1, 1, 1, 1), norm.bias - norm.running_mean * scale
            self._folded[conv] = cast(weight), cast(bias)
        return self._folded[conv]

    def __call__(self, conv: Any, norm: nn.Module, x: Tensor) -> Tensor:
        if not self.folds(norm):
            return norm(conv(x))
        return F.conv2d(x, *self.weights(conv, norm), conv.stride, conv.padding, conv.dilation, conv.groups)


def finish_block(block: Any, first: Tensor, shortcut: Tensor, fold: Folder) -> Tensor:
    """A residual block's output, from its first convolution's output (before ReLU) and its shortcut."""
    x = fold(block.conv2, block.norm2, first.relu_())
    if hasattr(block, 'conv3'):
        x = fold(block.conv3, block.norm3, x.relu_())
    return x.add_(shortcut).relu_()


def run_blocks(blocks: Iterable[Any], x: Tensor, fold: Folder) -> Tensor:
    """Basic or bottleneck blocks in turn, on [B, C, H, W]."""
    for block in blocks:
        shortcut = x if block.downsample is None else fold(block.downsample[0], block.downsample[1], x)
        x = finish_block(block, fold(block.conv1, block.norm1, x), shortcut, fold)
    return x


def run_resnet(backbone: Any, images: Tensor, fold: Folder) -> list[Tensor]:
    """The output of every stage, for normalised ``images`` [B, 3, H, W]."""
    x = backbone.maxpool(fold(backbone.conv1, backbone.norm1, images)).relu_()  # ReLU commutes with max
    stages = []
    for name in backbone.res_layers:
        x = run_blocks(getattr(backbone, name), x, fold)
        stages.append(x)
    return stages
