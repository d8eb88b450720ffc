"""Strong views: the same scenes, made harder on the device. Teachers and their controls share them."""

from dataclasses import dataclass
from typing import Any

import torch
from mmdet.registry import MODELS
from torch import Tensor

from mmda.errors import InputError
from mmda.models.method import Method
from mmda.models.passes import Step
from mmda.ops import appearance
from mmda.ops.zoom import Zoom
from mmda.structures import Boxes, View, Views

# Adaptive Teacher's three: the chance of each, its share of the image, and its height over its width.
_ERASURES = (0.7, (0.05, 0.2), (0.3, 3.3)), (0.5, (0.02, 0.2), (0.1, 6)), (0.3, (0.02, 0.2), (0.05, 8))

Range = tuple[float, float]


def planes(view: View) -> Tensor:
    """The view's images as float32 [B, 3, H, W]."""
    return view.images.permute(0, 3, 1, 2).to(torch.float32, memory_format=torch.contiguous_format)


def showing(view: View, images: Tensor) -> View:
    """``view`` with ``images`` [B, 3, H, W] in place of its own."""
    return view._replace(images=images.permute(0, 2, 3, 1))


def moved(boxes: Boxes, zoom: Zoom) -> Boxes:
    """``boxes`` after ``zoom``, without those that it crops away."""
    xyxy, shown = zoom.boxes(boxes.xyxy)
    return boxes._replace(xyxy=xyxy, valid=boxes.valid & shown)


def zoomed(view: View, zoom: Zoom) -> View:
    """The view's images, sizes and true boxes after ``zoom``."""
    truth = None if view.truth is None else moved(view.truth, zoom)
    return showing(View(view.images, zoom.sizes, truth), zoom.images(planes(view)))


def checked_zoom(zoom: Range) -> Range:
    """``zoom``, if it is a least and a greatest factor."""
    if len(zoom) != 2 or not 0 < zoom[0] <= zoom[1]:
        raise InputError(f'zoom is {zoom!r}; it must be a least and a greatest factor, such as (0.5, 2).')
    return zoom


@dataclass(frozen=True)
class Look:
    """Changes of colour and sharpness, and holes. The defaults are Adaptive Teacher's, less its erasures."""

    jitter: float = 0.4  # brightness, contrast and saturation are scaled by 1 ± this
    hue: float = 0.1  # in turns
    grey: float = 0.2  # a chance
    blur: Range = (0.1, 2.0)  # deviations, in pixels
    erase: bool = False
    mask: float = 0.0  # the share of blocks that is painted over
    block: int = 32  # pixels

    def __call__(self, view: View, paint: Tensor | None = None) -> View:
        """``view`` changed so. Masked blocks get the colour ``paint`` [3, 1, 1], or black."""
        with torch.autocast('cuda' if view.images.is_cuda else 'cpu', enabled=False):
            images = appearance.jitter(planes(view), view.sizes, self.jitter, self.hue, chance=0.8)
            images = appearance.blur(appearance.grey(images, self.grey), *self.blur, chance=0.5)
            for erasure in _ERASURES * self.erase:
                images = appearance.erase(images, view.sizes, *erasure)
            if self.mask:
                paint = images.new_zeros(3, 1, 1) if paint is None else paint
                images = appearance.mask_blocks(images, self.block, self.mask, paint)
        return showing(view, images)


@MODELS.register_module()
class StrongViews(Method):
    """Replaces each labelled view by a strong one, for all the other methods. It has no loss.

    Args:
        zoom: The least and greatest factor of scale jitter.
        **look: The fields of :class:`Look`.
    """

    domains = ()
    keywords = tuple(vars(Look()))

    def __init__(self, zoom: Range = (0.5, 2.0), **look: Any) -> None:
        super().__init__()
        self.zoom, self.look = checked_zoom(zoom), Look(**look)

    def views(self, views: Views) -> Views:
        labelled = {name: view for name, view in views.items() if view.truth is not None}
        return {name: self.look(zoomed(v, Zoom.draw(v.sizes, *self.zoom))) for name, v in labelled.items()}

    def loss(self, step: Step) -> dict[str, Tensor]:
        return {}
