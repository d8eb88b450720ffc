"""3x3 convolutions with a quarter of the multiplications: F(4x4, 3x3) of Lavin and Gray, 2016.

It is the same sum in another order. In float32, results differ from the direct ones by about 2e-6 of their
norm. Stride and padding are 1, and maps are [B, C, H, W], best in channels-last.
"""

from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor

_TILES = 256  # at a time, so that the transformed maps stay in the cache


def _transforms() -> list[Tensor]:
    """Toom-Cook's matrices for a tile's inputs [36, 36], the weights [36, 9] and its outputs [36, 16]."""
    points = torch.tensor([0, 1, -1, 2, -0.5], dtype=torch.float64)

    def values(terms: int) -> Tensor:
        """Of a polynomial, at the points and at infinity."""
        return torch.cat([torch.vander(points, terms, increasing=True), torch.eye(terms)[-1:]])

    return [torch.kron(m, m).float() for m in (values(6).inverse().T.contiguous(), values(3), values(4))]


_INPUTS, _WEIGHTS, _OUTPUTS = _transforms()


def _tiles(x: Tensor, side: int) -> Tensor:
    """[side, side, B, rows, columns, C]: a window around each square of 4x4 cells."""
    rim, (height, width) = (side - 4) // 2, x.shape[2:]
    padded = F.pad(x.permute(0, 2, 3, 1), (0, 0, rim, rim + -width % 4, rim, rim + -height % 4))
    return padded.unfold(1, side, 4).unfold(2, side, 4).permute(4, 5, 0, 1, 2, 3)


def _transformed(matrix: Tensor, tiles: Tensor) -> Tensor:
    """[36, tiles, C]."""
    return (matrix @ tiles.reshape(matrix.shape[1], -1)).view(36, -1, tiles.shape[-1])


def convolve(
    x: Tensor, weight: Tensor, bias: Tensor | None, partner: Tensor | None = None
) -> tuple[Tensor, Tensor | None]:
    """The result y and, with a ``partner`` like y, the gradient of ``(y * partner).sum()`` by weight."""
    inputs, partners = _tiles(x, 6), None if partner is None else _tiles(partner, 4)
    count, rows, columns = inputs.shape[2:5]
    y = x.new_empty(count, rows, 4, columns, 4, len(weight))
    weights = _transformed(_WEIGHTS, weight.permute(2, 3, 0, 1)).mT
    slopes = None if partner is None else x.new_zeros(36, *weight.shape[:2])
    images, lines = max(1, _TILES // (rows * columns)), max(1, _TILES // columns)
    for first, top in product(range(0, count, images), range(0, rows, lines)):
        part = ..., slice(first, first + images), slice(top, top + lines), slice(None), slice(None)
        tiles, into = _transformed(_INPUTS, inputs[part]), y.permute(2, 4, 0, 1, 3, 5)[part]
        into.copy_((_OUTPUTS.T @ (tiles @ weights).flatten(1)).view_as(into))
        if slopes is not None and partners is not None:
            slopes.baddbmm_(_transformed(_OUTPUTS, partners[part]).mT, tiles)
    if slopes is not None:
        slopes = (_WEIGHTS.T @ slopes.flatten(1)).view(3, 3, *weight.shape[:2]).permute(2, 3, 0, 1)
    y = y.view(count, 4 * rows, 4 * columns, -1)[:, : x.shape[2], : x.shape[3]].permute(0, 3, 1, 2)
    return y.clone(memory_format=torch.channels_last) if bias is None else y + bias[:, None, None], slopes


def gradients(grad: Tensor, x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """By ``x`` and by ``weight``. The first is a convolution of ``grad``, and the two share its transform."""
    by_x, by_weight = convolve(grad, weight.transpose(0, 1).flip(2, 3), None, x)
    assert by_weight is not None
    return by_x, by_weight.transpose(0, 1).flip(2, 3)
