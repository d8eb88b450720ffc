"""Scale jitter that keeps a batch's shape: an enlarged image is cropped, and a shrunk one is padded."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from mmda.ops.boxes import area

_LEAST_SHOWN = 0.3  # of a box's area, for it to stay an object when it is cropped


def resample(images: Tensor, canvas: Sequence[int], factors: Tensor, shift: Tensor) -> Tensor:
    """Float32 [B, 3, H, W] on another ``canvas``. A point p goes to ``factors * p - shift``, both [B, 2]."""
    rows, columns = (
        (torch.arange(new, device=images.device) + 0.5 + shift[:, i, None]) / (factors[:, i, None] * old)
        for i, (new, old) in enumerate(zip(canvas, images.shape[2:], strict=True))
    )
    grid = torch.stack(torch.broadcast_tensors(2 * columns[:, None] - 1, 2 * rows[..., None] - 1), -1)
    return F.grid_sample(images, grid, padding_mode='border', align_corners=False)


class Zoom(NamedTuple):
    """A point p of an image goes to ``factor * p - shift``."""

    factor: Tensor  # [B, 1]
    shift: Tensor  # [B, 2] rows and columns, in pixels
    sizes: Tensor  # [B, 2] height and width afterwards

    @classmethod
    def draw(cls, sizes: Tensor, low: float, high: float) -> Self:
        """For images of ``sizes`` [B, 2], with a factor that is uniform in its logarithm."""
        factor = torch.empty_like(sizes[:, :1]).uniform_(math.log(low), math.log(high)).exp()
        kept = (sizes * factor).minimum(sizes).floor().clamp(min=1)
        return cls(factor, (sizes * factor - kept) * torch.rand_like(sizes), kept)

    def images(self, images: Tensor) -> Tensor:
        """Resample float32 [B, 3, H, W]."""
        return resample(images, images.shape[2:], self.factor.expand(-1, 2), self.shift)

    def boxes(self, xyxy: Tensor) -> tuple[Tensor, Tensor]:
        """[B, N, 4] moved and cropped, and [B, N] whether enough of each is left."""
        moved = xyxy * self.factor[..., None] - _as_corners(self.shift)
        cropped = moved.clamp(min=0).minimum(_as_corners(self.sizes))
        return cropped, area(cropped) > _LEAST_SHOWN * area(moved)

    def undo(self, xyxy: Tensor) -> Tensor:
        """Where boxes [B, N, 4] lie in the original images."""
        return (xyxy + _as_corners(self.shift)) / self.factor[..., None]


def _as_corners(points: Tensor) -> Tensor:
    return points.flip(-1).repeat(1, 2)[:, None]
