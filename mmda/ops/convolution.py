"""Convolutions in the form that each device is fast at."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from mmda.ops import winograd

Geometry = tuple[tuple[int, ...], tuple[int, ...], tuple[int, ...], int]  # stride, padding, dilation, groups

_ONEDNN_BF16 = torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
# What Winograd's transforms need to pay. On other processors they were not timed, and are not used.
_LEAST_CHANNELS = {'AVX2': 64, 'AVX512': 128}.get(torch.backends.cpu.get_cpu_capability(), math.inf)
_LEAST_CELLS = 700


def _by_tiles(x: Tensor, weight: Tensor, geometry: Geometry) -> bool:
    """Whether Winograd's form is the faster. In float32, multiplications are what takes the time."""
    return (
        x.is_cpu
        and x.dtype == torch.float32
        and (weight.shape[2:], geometry) == ((3, 3), ((1, 1), (1, 1), (1, 1), 1))
        and min(weight.shape[:2]) >= _LEAST_CHANNELS
        and x.numel() >= _LEAST_CELLS * x.shape[1]
    )


def _gradients(
    grad: Tensor, x: Tensor, weight: Tensor, geometry: Geometry, wanted: Sequence[bool]
) -> tuple[Tensor | None, ...]:
    """By the input, the weight and the bias."""
    if _by_tiles(x, weight, geometry):
        return *winograd.gradients(grad, x, weight), grad.sum((0, 2, 3)) if wanted[2] else None
    return torch.ops.aten.convolution_backward(
        grad, x, weight, [len(weight)], *geometry[:3], False, [0, 0], geometry[3], wanted
    )


def _forward(x: Tensor, weight: Tensor, bias: Tensor, residual: Tensor | None, geometry: Geometry) -> Tensor:
    if x.is_cuda:
        if residual is None:
            return torch.cudnn_convolution_relu(x, weight, bias, *geometry)
        return torch.cudnn_convolution_add_relu(x, weight, residual, 1, bias, *geometry)
    fusable = (
        geometry[3] == 1 and x.is_contiguous(memory_format=torch.channels_last) and not x.is_contiguous()
    )
    if x.is_cpu and x.dtype == torch.bfloat16 and _ONEDNN_BF16 and fusable:
        (stride, padding, *rest), fused = geometry, torch.ops.mkldnn._convolution_pointwise
        arguments = weight, bias, padding, stride, *rest
        if residual is None:
            return fused(x, *arguments, 'relu', [], '')
        return fused.binary(x, residual, *arguments, 'add', None, 'relu', [], None)
    tiled = _by_tiles(x, weight, geometry)
    y = winograd.convolve(x, weight, bias)[0] if tiled else F.conv2d(x, weight, bias, *geometry)
    return (y if residual is None else y.add_(residual)).relu_()


class _ConvRelu(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, residual: Tensor | None, geometry: Geometry
    ) -> Tensor:
        y = _forward(x, weight, bias, residual, geometry)
        ctx.save_for_backward(x, weight, y)
        ctx.geometry = geometry
        return y

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        x, weight, y = ctx.saved_tensors
        # In the layout of y, also where the gradient is a broadcast one.
        grad = torch.ops.aten.threshold_backward.grad_input(grad, y, 0, grad_input=torch.empty_like(y))
        *wanted, has_residual, _ = ctx.needs_input_grad
        return *_gradients(grad, x, weight, ctx.geometry, wanted), grad if has_residual else None, None


def conv_relu(x: Tensor, weight: Tensor, bias: Tensor, conv: Any, residual: Tensor | None = None) -> Tensor:
    """``relu(conv2d(x) + residual)`` with the geometry of the module ``conv``. All have one type.

    On a GPU, or in bf16, that is one kernel.
    """
    return _ConvRelu.apply(x, weight, bias, residual, (conv.stride, conv.padding, conv.dilation, conv.groups))


class _TiledConv(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, geometry: Geometry) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.geometry = geometry
        return winograd.convolve(x, weight, bias)[0]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        x, weight = ctx.saved_tensors
        return *_gradients(grad, x, weight, ctx.geometry, ctx.needs_input_grad), None


class _Tiling(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.conv2d and _by_tiles(args[0], args[1], args[3:]):
            return _TiledConv.apply(*args[:3], args[3:])
        return func(*args, **(kwargs or {}))


def fast_convolutions(like: Tensor) -> AbstractContextManager[Any]:
    """The context in which stock modules' convolutions take Winograd's form where it is the faster."""
    return _Tiling() if like.is_cpu and like.dtype == torch.float32 else nullcontext()
