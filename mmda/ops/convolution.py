"""Convolutions in the form that each device is fast at."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

Geometry = tuple[tuple[int, ...], tuple[int, ...], tuple[int, ...], int]  # stride, padding, dilation, groups

_ONEDNN_BF16 = torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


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
    y = F.conv2d(x, weight, bias, *geometry)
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
        (x, weight, y), (*spacing, groups) = ctx.saved_tensors, ctx.geometry
        # In the layout of y, also where the gradient is a broadcast one.
        grad = torch.ops.aten.threshold_backward.grad_input(grad, y, 0, grad_input=torch.empty_like(y))
        *wanted, has_residual, _ = ctx.needs_input_grad
        grads = torch.ops.aten.convolution_backward(
            grad, x, weight, [len(weight)], *spacing, False, [0, 0], groups, wanted
        )
        return *grads, grad if has_residual else None, None


def conv_relu(x: Tensor, weight: Tensor, bias: Tensor, conv: Any, residual: Tensor | None = None) -> Tensor:
    """``relu(conv2d(x) + residual)`` with the geometry of the module ``conv``. All have one type.

    On a GPU, or in bf16, that is one kernel.
    """
    return _ConvRelu.apply(x, weight, bias, residual, (conv.stride, conv.padding, conv.dilation, conv.groups))


class _ChannelsFirst(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is not torch.conv2d or args[1].shape[-1] == 1:
            return func(*args, **(kwargs or {}))
        y = func(args[0].contiguous(), args[1].contiguous(), *args[2:])
        return y.contiguous(memory_format=torch.channels_last)


def for_large_maps(device: torch.device) -> AbstractContextManager[Any]:
    """The context in which to train stock 3x3 convolutions.

    With AVX2 alone, oneDNN's weight gradient is five times slower on a large channels-last map, so there
    they run channels-first.
    """
    slow = device.type == 'cpu' and torch.backends.cpu.get_cpu_capability() == 'AVX2'
    return _ChannelsFirst() if slow and torch.is_grad_enabled() else nullcontext()
