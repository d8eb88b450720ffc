"""NMS and RoIAlign as Triton kernels. They never read the host, so a CUDA graph can hold them.

:mod:`mmda.ops.portable` has the same three functions; :mod:`mmda.ops.native` states their contracts.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor


@triton.jit
def _overlap_kernel(
    boxes: tl.tensor, masks: tl.tensor, count: tl.int32, words: tl.int32, threshold: tl.float32
) -> None:
    """Set bit j of ``masks[group, i, word]`` if box i would suppress the later box ``32 * word + j``."""
    block, word, group = tl.program_id(0), tl.program_id(1), tl.program_id(2).to(tl.int64)
    if word >= block:
        bit = tl.arange(0, 32)
        row, column = block * 32 + bit, word * 32 + bit
        a = boxes + (group * count + tl.minimum(row, count - 1))[:, None] * 4
        b = boxes + (group * count + tl.minimum(column, count - 1))[None, :] * 4
        ax1, ay1, ax2, ay2 = tl.load(a), tl.load(a + 1), tl.load(a + 2), tl.load(a + 3)
        bx1, by1, bx2, by2 = tl.load(b), tl.load(b + 1), tl.load(b + 2), tl.load(b + 3)
        width = tl.maximum(tl.minimum(ax2, bx2) - tl.maximum(ax1, bx1), 0.0)
        height = tl.maximum(tl.minimum(ay2, by2) - tl.maximum(ay1, by1), 0.0)
        union = (ax2 - ax1) * (ay2 - ay1) + (bx2 - bx1) * (by2 - by1) - width * height
        hit = (width * height > threshold * union) & (column[None, :] > row[:, None])
        tl.store(
            masks + (group * words * 32 + row) * words + word, tl.sum(hit.to(tl.int32) << bit[None, :], 1)
        )


@triton.jit
def _bitwise_or(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return a | b


@triton.jit
def _scan_kernel(
    masks: tl.tensor,
    valid: tl.tensor,
    keep: tl.tensor,
    count: tl.int32,
    words: tl.int32,
    limit: tl.int32,
    WORDS: tl.constexpr,
) -> None:
    """Walk one group's boxes in order, 32 at a time, until ``limit`` are kept."""
    group = tl.program_id(0).to(tl.int64)
    masks += group * words * 32 * words
    bit, every_word = tl.arange(0, 32), tl.arange(0, WORDS)
    removed = tl.zeros([WORDS], tl.int32)
    word = 0
    kept = 0
    while (word < words) & (kept < limit):
        row = word * 32 + bit
        unused = tl.load(valid + group * count + row, row < count, other=0) == 0
        gone = tl.sum(tl.where(every_word == word, removed, 0), 0) | tl.sum(unused.to(tl.int32) << bit, 0)
        for i in tl.static_range(32):
            gone |= tl.where(((gone >> i) & 1) == 0, tl.load(masks + (word * 32 + i) * words + word), 0)
        alive = ((gone >> bit) & 1) == 0
        rank = kept + tl.cumsum(alive.to(tl.int32), 0)
        tl.store(keep + group * count + row, (alive & (rank <= limit)).to(tl.int8), row < count)
        later = alive[:, None] & ((every_word > word) & (every_word < words))[None, :]
        suppressed = tl.load(masks + row[:, None] * words + every_word[None, :], later, other=0)
        removed |= tl.reduce(suppressed, 0, _bitwise_or)
        kept += tl.sum(alive.to(tl.int32), 0)
        word += 1


def nms(boxes: Tensor, valid: Tensor, iou_threshold: float, limit: int) -> Tensor:
    """All pairwise overlaps as bit masks, then one sequential scan per group."""
    groups, count = valid.shape
    words = triton.cdiv(count, 32)
    masks = boxes.new_empty((groups, words * 32, words), dtype=torch.int32)
    keep = torch.zeros_like(valid, dtype=torch.int8)
    _overlap_kernel[words, words, groups](boxes, masks, count, words, iou_threshold)
    _scan_kernel[(groups,)](
        masks, valid.to(torch.int8), keep, count, words, limit, triton.next_power_of_2(words), num_warps=8
    )
    return keep.bool()


@triton.jit
def _neighbours(at: tl.tensor, length: tl.tensor) -> tuple:
    """The two cells around position ``at`` on one axis, and their bilinear weights."""
    inside = ((at >= -1.0) & (at <= length)).to(tl.float32)
    at = tl.minimum(tl.maximum(at, 0.0), length - 1.0)
    below = at.to(tl.int32)
    return below, tl.minimum(below + 1, length - 1), (1.0 - (at - below)) * inside, (at - below) * inside


@triton.jit
def _tap(
    cell: tl.tensor, weight: tl.tensor, value: tl.tensor, used: tl.tensor, BACKWARD: tl.constexpr
) -> tl.tensor:
    if BACKWARD:
        tl.atomic_add(cell, value * weight, used, sem='relaxed')
    else:
        value += tl.load(cell, used, other=0.0).to(tl.float32) * weight
    return value


@triton.jit
def _pool_kernel(
    table: tl.tensor,
    pooled: tl.tensor,
    rois: tl.tensor,
    places: tl.tensor,
    channels: tl.int32,
    SIZE: tl.constexpr,
    STEP: tl.constexpr,
    SAMPLES: tl.constexpr,
    BLOCK: tl.constexpr,
    BACKWARD: tl.constexpr,
) -> None:
    """One bin and one block of channels: gather from ``table``, or scatter the gradient into it."""
    bins = (SIZE + STEP - 1) // STEP
    output = tl.program_id(0)
    roi = output // (bins * bins)
    channel = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    used = channel < channels
    height, width = tl.load(places + roi * 3 + 1).to(tl.int32), tl.load(places + roi * 3 + 2).to(tl.int32)
    cells = table + tl.load(places + roi * 3) * channels + channel
    own = pooled + output.to(tl.int64) * channels + channel
    x1, y1 = tl.load(rois + roi * 4), tl.load(rois + roi * 4 + 1)
    # Rounded exactly, since the number of samples jumps where a bin is a whole number of cells.
    bin_width = tl.div_rn(tl.load(rois + roi * 4 + 2) - x1, SIZE * 1.0)
    bin_height = tl.div_rn(tl.load(rois + roi * 4 + 3) - y1, SIZE * 1.0)
    across = tl.where(SAMPLES > 0, SAMPLES, tl.ceil(bin_width).to(tl.int32))
    down = tl.where(SAMPLES > 0, SAMPLES, tl.ceil(bin_height).to(tl.int32))
    left = x1 + output % bins * STEP * bin_width
    top = y1 + output // bins % bins * STEP * bin_height
    value = tl.load(own, used & BACKWARD, other=0.0).to(tl.float32)
    for i in range(across * down):
        y0, y, w_y0, w_y = _neighbours(top + (i // across + 0.5) * bin_height / down, height)
        x0, x, w_x0, w_x = _neighbours(left + (i % across + 0.5) * bin_width / across, width)
        share = 1.0 / (across * down)
        value = _tap(cells + (y0 * width + x0) * channels, w_y0 * w_x0 * share, value, used, BACKWARD)
        value = _tap(cells + (y0 * width + x) * channels, w_y0 * w_x * share, value, used, BACKWARD)
        value = _tap(cells + (y * width + x0) * channels, w_y * w_x0 * share, value, used, BACKWARD)
        value = _tap(cells + (y * width + x) * channels, w_y * w_x * share, value, used, BACKWARD)
    if not BACKWARD:
        tl.store(own, value, used)


def _launch(table: Tensor, pooled: Tensor, rois: Tensor, places: Tensor, *grid: int, backward: bool) -> None:
    channels = table.shape[1]
    block = min(triton.next_power_of_2(channels), 512)
    _pool_kernel[len(pooled), triton.cdiv(channels, block)](
        table, pooled, rois, places, channels, *grid, block, backward, num_warps=2
    )


def pool(table: Tensor, rois: Tensor, places: Tensor, size: int, step: int, samples: int) -> Tensor:
    """RoIAlign on a channels-last table."""
    pooled = table.new_empty(len(rois) * triton.cdiv(size, step) ** 2, table.shape[1])
    _launch(table, pooled, rois, places, size, step, samples, backward=False)
    return pooled


def unpool(
    grad: Tensor, rois: Tensor, places: Tensor, size: int, step: int, samples: int, rows: int
) -> Tensor:
    """The gradient of :func:`pool`, summed in float32."""
    table = grad.new_zeros(rows, grad.shape[1], dtype=torch.float32)
    _launch(table, grad, rois, places, size, step, samples, backward=True)
    return table.to(grad.dtype)
