"""NMS and RoIAlign as torch operators with fixed output shapes, and the choice of their implementation."""

from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from mmda.ops import portable
from mmda.ops.pyramid import Pyramid
from mmda.progress import say


@cache
def backend(device: torch.device) -> ModuleType:
    """The Triton kernels on a GPU where they build and agree with the portable code; else that code."""
    if device.type != 'cuda':
        return portable
    try:
        kernels = import_module('mmda.ops.kernels')
        check_against_portable(kernels, device)
    except Exception as error:  # no Triton, no C compiler for its launcher, an old card, or a wrong result
        reason = f'{type(error).__name__}: {error}'.splitlines()[0]
        say(
            f'The Triton kernels are not usable here ({reason}). Using slower portable ops, '
            'without CUDA graphs.'
        )
        return portable
    return kernels


def can_capture(device: torch.device) -> bool:
    """Whether these operators may be part of a CUDA graph on ``device``."""
    return backend(device) is not portable


def check_against_portable(kernels: ModuleType, device: torch.device) -> None:
    """Raise unless ``kernels`` on ``device`` give what the portable code gives on the CPU."""
    generator = torch.Generator().manual_seed(0)
    corners = torch.rand(2, 90, 4, generator=generator) * 8
    corners[..., 2:] += corners[..., :2]
    valid = torch.rand(2, 90, generator=generator) > 0.1
    places = torch.tensor([[0, 16, 16], [256, 12, 20]]).repeat(3, 1)
    table, grad = torch.rand(496, 24, generator=generator), torch.rand(24, 24, generator=generator)
    calls: dict[str, tuple[Any, ...]] = {
        'nms': (corners, valid, 0.3, 40),
        'pool': (table, corners[0, :6], places, 4, 2, 0),
        'unpool': (grad, corners[0, :6], places, 4, 2, 0, 496),
    }
    for name, arguments in calls.items():
        result = getattr(kernels, name)(*(a.to(device) if isinstance(a, Tensor) else a for a in arguments))
        torch.testing.assert_close(result.cpu(), getattr(portable, name)(*arguments), msg=f'{name} differs')


@torch.library.custom_op('mmda::nms', mutates_args=())
def nms(boxes: Tensor, valid: Tensor, iou_threshold: float, limit: int) -> Tensor:
    """Greedy NMS within each of G groups of float32 ``boxes`` [G, N, 4], sorted by falling score.

    Returns a [G, N] mask of the first ``limit`` survivors among the ``valid`` [G, N] boxes.
    """
    return backend(boxes.device).nms(boxes.contiguous(), valid.contiguous(), iou_threshold, limit)


@nms.register_fake
def _(boxes: Tensor, valid: Tensor, iou_threshold: float, limit: int) -> Tensor:
    return valid.new_empty(valid.shape)


@torch.library.custom_op('mmda::pool', mutates_args=())
def _pool(table: Tensor, rois: Tensor, places: Tensor, size: int, step: int, samples: int) -> Tensor:
    """Pool ``table`` [rows, C] to [R * P * P, C].

    ``rois`` [R, 4] are in cells, with a cell's centre at a whole number. ``places`` [R, 3] hold the first
    row, the height and the width of the map that each one lies on.
    """
    return backend(table.device).pool(table.contiguous(), rois.contiguous(), places, size, step, samples)


@_pool.register_fake
def _(table: Tensor, rois: Tensor, places: Tensor, size: int, step: int, samples: int) -> Tensor:
    return table.new_empty(len(rois) * len(range(0, size, step)) ** 2, table.shape[1])


@torch.library.custom_op('mmda::unpool', mutates_args=())
def _unpool(
    grad: Tensor, rois: Tensor, places: Tensor, size: int, step: int, samples: int, rows: int
) -> Tensor:
    """The [rows, C] gradient of ``_pool``'s table."""
    return backend(grad.device).unpool(
        grad.contiguous(), rois.contiguous(), places, size, step, samples, rows
    )


@_unpool.register_fake
def _(grad: Tensor, rois: Tensor, places: Tensor, size: int, step: int, samples: int, rows: int) -> Tensor:
    return grad.new_empty(rows, grad.shape[1])


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    table, rois, places, *grid = inputs
    ctx.save_for_backward(rois, places)
    ctx.rest = (*grid, len(table))


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    return _unpool(grad, *ctx.saved_tensors, *ctx.rest), None, None, None, None, None


_pool.register_autograd(_backward, setup_context=_remember)


def roi_align(
    pyramid: Pyramid, boxes: Tensor, level: Tensor, size: int, step: int = 1, samples: int = 0
) -> Tensor:
    """Aligned, averaging RoIAlign of ``boxes`` [B, R, 4] (pixels), each from its ``level`` [B, R].

    Of the ``size`` x ``size`` bins, every ``step``-th is computed, P per side. A bin averages ``samples``
    squared points, or with 0 about one per cell. Returns channels-last [B * R, C, P, P].
    """
    batch, count, channels = pyramid.cells.shape
    start, height, width, stride = pyramid.geometry(level)
    start = start + torch.arange(batch, device=boxes.device)[:, None] * count
    rois = (boxes / stride[..., None] - 0.5).flatten(0, 1)
    places = torch.stack([start, height, width], -1).flatten(0, 1)
    pooled = _pool(pyramid.cells.flatten(0, 1), rois, places, size, step, samples)
    bins = len(range(0, size, step))
    return pooled.view(-1, bins, bins, channels).permute(0, 3, 1, 2)
