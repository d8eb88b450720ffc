"""NMS and RoIAlign from stock torch and torchvision calls. They run anywhere, but read the host.

:mod:`mmda.ops.kernels` has the same three functions; :mod:`mmda.ops.native` states their contracts.
"""

import torch
import torch.nn.functional as F
import torchvision
from torch import Tensor


def nms(boxes: Tensor, valid: Tensor, iou_threshold: float, limit: int) -> Tensor:
    """torchvision's NMS on ever longer prefixes, until ``limit`` boxes survive."""
    keep = torch.zeros_like(valid)
    for group in range(len(boxes)):
        index = valid[group].nonzero()[:, 0]
        kept, done = index[:0], 0
        while done < len(index) and len(kept) < limit:
            more = index[done : done + max(2 * limit, done)]
            done += len(more)
            kept = torch.cat([kept, more])  # a suppressed box suppresses no other, so it can stay out
            kept = kept[torchvision.ops.nms(boxes[group, kept], -kept.float(), iou_threshold)]
        keep[group, kept[:limit]] = True
    return keep


def _axis(
    low: Tensor, high: Tensor, length: Tensor, size: int, step: int, samples: int
) -> tuple[Tensor, ...]:
    """One axis of R boxes: each bin's first cell [R, P], its number of cells, and their weights [R, P, K]."""
    low, high, length = low[:, None, None], high[:, None, None], length[:, None, None]
    width = (high - low) / size
    count = torch.full_like(width, samples) if samples else width.ceil()
    number = torch.arange(max(int(count.max()), 1), device=low.device)
    bins = torch.arange(0, size, step, device=low.device)[:, None]
    at = low + bins * width + (number + 0.5).minimum(count) * width / count.clamp(min=1)
    weight = ((number < count) & (at >= -1) & (at <= length)) / count.clamp(min=1)
    at = at.clamp(min=0).minimum(length - 1)
    below = at.long()
    above = (below + 1).minimum(length - 1)
    first = below[..., :1]
    cells = ((above - first) * (weight > 0)).amax(2) + 1
    weights = at.new_zeros(*cells.shape, int((above - first).max()) + 1)
    weights.scatter_add_(2, below - first, weight * (1 - (at - below)))
    weights.scatter_add_(2, above - first, weight * (at - below))
    return first[..., 0], cells, weights


def _taps(rois: Tensor, places: Tensor, size: int, step: int, samples: int) -> tuple[Tensor, ...]:
    """RoIAlign as a sparse matrix: the output bin, table row and weight of each entry, sorted by bin.

    Bilinear weights are separable, so a bin is the outer product of its two axes.
    """
    start, height, width = places.unbind(1)
    top, rows, row_weights = _axis(rois[:, 1], rois[:, 3], height, size, step, samples)
    left, columns, column_weights = _axis(rois[:, 0], rois[:, 2], width, size, step, samples)
    bins = rows.shape[1]
    counts = (rows[:, :, None] * columns[:, None]).flatten()
    output = torch.repeat_interleave(counts)
    tap = torch.arange(len(output), device=rois.device) - (counts.cumsum(0) - counts)[output]
    row_bin = output // bins
    roi = row_bin // bins
    column_bin = output - (row_bin - roi) * bins
    across = columns.take(column_bin)
    dy = tap // across
    dx = tap - dy * across
    cell = start[roi] + (top.take(row_bin) + dy) * width[roi] + left.take(column_bin) + dx
    weight = row_weights.flatten(0, 1)[row_bin, dy] * column_weights.flatten(0, 1)[column_bin, dx]
    return output, cell, weight


def _sparse_product(rows: Tensor, columns: Tensor, weights: Tensor, dense: Tensor, height: int) -> Tensor:
    """A sparse [height, len(dense)] matrix, given sorted by row, times ``dense``."""
    counts = torch.bincount(rows, minlength=height)
    offsets = counts.cumsum(0) - counts
    return F.embedding_bag(
        columns, dense.detach(), offsets, mode='sum', per_sample_weights=weights.to(dense.dtype)
    )


def pool(table: Tensor, rois: Tensor, places: Tensor, size: int, step: int, samples: int) -> Tensor:
    """RoIAlign as one sparse matrix product, which is vectorised over the channels."""
    bins = len(range(0, size, step))
    output, cell, weight = _taps(rois, places, size, step, samples)
    return _sparse_product(output, cell, weight, table, len(rois) * bins * bins)


def unpool(
    grad: Tensor, rois: Tensor, places: Tensor, size: int, step: int, samples: int, rows: int
) -> Tensor:
    """The product with the transposed matrix of :func:`pool`."""
    output, cell, weight = _taps(rois, places, size, step, samples)
    cell, order = cell.sort(stable=True)
    return _sparse_product(cell, output[order], weight[order], grad, rows)
