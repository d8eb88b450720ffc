"""Feature maps of several strides as one table of cells, so that reading across levels is one gather."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor


class Pyramid(NamedTuple):
    """L maps, finest first, each flattened row by row. N is the number of cells over all levels."""

    cells: Tensor  # [B, N, C]
    shapes: tuple[tuple[int, int], ...]  # height and width of each level, in cells
    strides: tuple[int, ...]  # pixels per cell

    @classmethod
    def of(cls, maps: Sequence[Tensor], strides: Sequence[int]) -> 'Pyramid':
        """From [B, C, H, W] maps. A single channels-last map is not copied."""
        rows = [level.permute(0, 2, 3, 1).flatten(1, 2) for level in maps]
        shapes = tuple((level.shape[2], level.shape[3]) for level in maps)
        return cls(rows[0] if len(rows) == 1 else torch.cat(rows, 1), shapes, tuple(strides))

    @property
    def counts(self) -> list[int]:
        """Cells per level."""
        return [height * width for height, width in self.shapes]

    @property
    def starts(self) -> list[int]:
        """The index of each level's first cell."""
        return [0, *accumulate(self.counts[:-1])]

    def geometry(self, level: Tensor) -> tuple[Tensor, ...]:
        """First cell, height, width and stride of each entry of ``level`` (int64, any shape)."""
        columns = []
        for values in (self.starts, *zip(*self.shapes, strict=True), self.strides):
            column = torch.full_like(level, values[0])
            for number, value in enumerate(values[1:], 1):
                column = torch.where(level == number, value, column)
            columns.append(column)
        return tuple(columns)

    def corners(self) -> list[Tensor]:
        """Per level, the [H * W, 2] (x, y) pixel position of each cell's top left corner."""
        corners = []
        for shape, stride in zip(self.shapes, self.strides, strict=True):
            y, x = (torch.arange(n, device=self.cells.device, dtype=torch.float32) * stride for n in shape)
            corners.append(torch.stack(torch.meshgrid(x, y, indexing='xy'), -1).flatten(0, 1))
        return corners

    def patches(self, cell: Tensor) -> Tensor:
        """The zero-padded 3x3 neighbourhoods of cells [B, K], as [B, K, 9 * C] in (y, x, channel) order."""
        batch, count, _ = self.cells.shape
        level = sum((cell >= start for start in self.starts[1:]), torch.zeros_like(cell))
        start, height, width, _ = (column[..., None] for column in self.geometry(level))
        taps = torch.arange(9, device=cell.device)
        y = (cell[..., None] - start) // width + taps // 3 - 1
        x = (cell[..., None] - start) % width + taps % 3 - 1
        inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
        rows = (start + y * width + x) * inside + torch.arange(batch, device=cell.device).view(
            -1, 1, 1
        ) * count
        values = self.cells.flatten(0, 1).index_select(0, rows.flatten()) * inside.view(-1, 1)
        return values.view(*cell.shape, -1)
