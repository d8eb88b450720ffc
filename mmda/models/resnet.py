"""Runs MMDetection's ResNet modules with frozen batch norm folded into the convolutions."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmda.ops.convolution import conv_relu
from mmda.ops.streams import Branches


def cast(x: Tensor) -> Tensor:
    """``x`` in the type that autocast computes convolutions in, if autocast is on."""
    device = x.device.type
    return (
        x.to(torch.get_autocast_dtype(device))
        if device != 'meta' and torch.is_autocast_enabled(device)
        else x
    )


def _fold(conv: Any, norm: Any) -> tuple[Tensor, Tensor]:
    scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
    bias = norm.bias.addcmul(norm.running_mean, scale, value=-1)
    return cast(conv.weight * scale.view(-1, 1, 1, 1)), cast(bias)


class Folder(Branches):
    """Applies a convolution and its norm. Folded weights are kept, so make a new one after each update."""

    @staticmethod
    def folds(norm: nn.Module) -> bool:
        """Whether ``norm`` is an affine map per channel."""
        return isinstance(norm, nn.BatchNorm2d | nn.SyncBatchNorm) and not norm.training

    def weights(self, conv: Any, norm: Any) -> tuple[Tensor, Tensor]:
        """Weight and bias of the folded convolution. Gradients flow to both modules."""
        return self.once(conv, partial(_fold, conv, norm), lane='folding')

    def __call__(self, conv: Any, norm: nn.Module, x: Tensor) -> Tensor:
        if not self.folds(norm):
            return norm(conv(x))
        return F.conv2d(x, *self.weights(conv, norm), conv.stride, conv.padding, conv.dilation, conv.groups)

    def relu(self, conv: Any, norm: nn.Module, x: Tensor, residual: Tensor | None = None) -> Tensor:
        """The same, then plus ``residual``, then ReLU."""
        if self.folds(norm):
            return conv_relu(x, *self.weights(conv, norm), conv, residual)
        y = norm(conv(x))
        return (y if residual is None else y.add_(residual)).relu_()


def finish_block(block: Any, first: Tensor, shortcut: Tensor, fold: Folder) -> Tensor:
    """A residual block's output, from the output of its first ReLU and its shortcut."""
    if hasattr(block, 'conv3'):
        return fold.relu(block.conv3, block.norm3, fold.relu(block.conv2, block.norm2, first), shortcut)
    return fold.relu(block.conv2, block.norm2, first, shortcut)


def run_blocks(blocks: Iterable[Any], x: Tensor, fold: Folder) -> Tensor:
    """Basic or bottleneck blocks in turn, on [B, C, H, W]."""
    for block in blocks:
        shortcut = x if block.downsample is None else fold(block.downsample[0], block.downsample[1], x)
        x = finish_block(block, fold.relu(block.conv1, block.norm1, x), shortcut, fold)
    return x


def run_resnet(backbone: Any, images: Tensor, fold: Folder) -> list[Tensor]:
    """The output of every stage, for normalised ``images`` [B, 3, H, W]."""
    x = backbone.maxpool(fold.relu(backbone.conv1, backbone.norm1, images))
    stages = []
    for name in backbone.res_layers:
        x = run_blocks(getattr(backbone, name), x, fold)
        stages.append(x)
    return stages
