"""A stand-in for ``mmcv._ext``, the compiled extension that pip silently leaves out.

``mmdet.models`` cannot be imported without it. Stock Faster R-CNN calls only its NMS and RoIAlign, and
torchvision has both. mmda's own training and prediction call neither.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING, Any, NoReturn

if TYPE_CHECKING:
    from torch import Tensor

_NAME = 'mmcv._ext'


class StandIn(ModuleType):
    """The ops of ``mmcv._ext`` that Faster R-CNN needs. Any other op raises when it is called."""

    def nms(self, boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
        """Indices of the kept [N, 4] xyxy boxes. With ``offset=1`` the far corner is inclusive."""
        from torchvision.ops import nms

        boxes = boxes.float().clone()
        boxes[:, 2:] += offset
        return nms(boxes, scores.float(), iou_threshold)

    def roi_align_forward(
        self, features: Tensor, rois: Tensor, output: Tensor, *_argmax: Tensor, **options: Any
    ) -> None:
        """Fill ``output`` [R, C, P, P] from ``features`` [B, C, H, W] and ``rois`` [R, 5]."""
        output.copy_(self._torchvision('roi_align', features, rois, (), options))

    def roi_align_backward(
        self, grad: Tensor, rois: Tensor, _y: Tensor, _x: Tensor, grad_input: Tensor, **options: Any
    ) -> None:
        """Fill ``grad_input`` [B, C, H, W] from ``grad`` [R, C, P, P]."""
        grad_input.copy_(self._torchvision('_roi_align_backward', grad, rois, grad_input.shape, options))

    def _torchvision(
        self, op: str, values: Tensor, rois: Tensor, shape: tuple[int, ...], options: dict[str, Any]
    ) -> Tensor:
        import torch
        import torchvision  # noqa: F401  (registers the ops)

        if options['pool_mode'] != 1:
            _missing('roi_align with max pooling')
        grid = options['spatial_scale'], options['aligned_height'], options['aligned_width']
        sampling = options['sampling_ratio'], options['aligned']
        return getattr(torch.ops.torchvision, op)(values.float(), rois.float(), *grid, *shape, *sampling)

    def __getattr__(self, name: str) -> Callable[..., NoReturn]:
        if name.startswith('__'):
            raise AttributeError(name)
        return lambda *_args, **_kwargs: _missing(name)


def _missing(op: str) -> NoReturn:
    raise NotImplementedError(f'The op {op} needs a compiled mmcv; mmda supplies only NMS and RoIAlign.')


def install_stand_in() -> None:
    """Make the stand-in importable as ``mmcv._ext``, unless the real extension is installed."""
    mmcv = find_spec('mmcv')
    if mmcv is None or _NAME in sys.modules or PathFinder.find_spec(_NAME, mmcv.submodule_search_locations):
        return
    module = StandIn(_NAME)
    module.__spec__ = ModuleSpec(_NAME, loader=None)
    sys.modules[_NAME] = module


def stand_in_active() -> bool:
    """Whether stock MMDetection code gets its ops from the stand-in."""
    return isinstance(sys.modules.get(_NAME), StandIn)
