"""Random changes of an image's look that leave its geometry alone. Each image gets draws of its own.

Images are float32 [B, 3, H, W], RGB in 0..255. ``sizes`` [B, 2] are their heights and widths on the canvas.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from mmda.ops.zoom import resample

_HAZE_CELLS = 16  # along each side


def uniform(like: Tensor, low: float, high: float) -> Tensor:
    """[B, 1, 1, 1]: a draw for each image of ``like``."""
    return torch.empty(len(like), 1, 1, 1, device=like.device).uniform_(low, high)


def toss(like: Tensor, chance: float) -> Tensor:
    """[B, 1, 1, 1]: 1 with that chance, else 0."""
    return (uniform(like, 0, 1) < chance).float()


def inside(images: Tensor, near: Tensor, far: Tensor) -> Tensor:
    """[B, 1, H, W]: 1 on the pixels of a rectangle, whose corners are [B, 2] rows and columns."""
    places = (torch.arange(length, device=images.device) for length in images.shape[2:])
    rows, columns = (
        ((at >= near[:, i, None]) & (at < far[:, i, None])).float() for i, at in enumerate(places)
    )
    return rows[:, None, :, None] * columns[:, None, None]


def _mean(images: Tensor, sizes: Tensor) -> Tensor:
    """[B, C, 1, 1], without the padding."""
    total = (images * inside(images, torch.zeros_like(sizes), sizes)).sum((2, 3), keepdim=True)
    return total / sizes.prod(1).view(-1, 1, 1, 1)


def _luma(images: Tensor) -> Tensor:
    red, green, blue = images.split(1, 1)
    return (0.299 * red).add_(green, alpha=0.587).add_(blue, alpha=0.114)


def jitter(images: Tensor, sizes: Tensor, strength: float, hue: float, chance: float) -> Tensor:
    """Scale brightness, contrast and saturation by 1 ± ``strength``, and turn the hue by ± ``hue`` turns."""
    on = toss(images, chance)
    brightness, contrast, saturation = (1 + on * uniform(images, -strength, strength) for _ in range(3))
    images = (images * brightness).clamp_(0, 255)
    images = images.lerp_(_mean(_luma(images), sizes), 1 - contrast).clamp_(0, 255)
    images = images.lerp_(_luma(images), 1 - saturation)
    if hue:  # a rotation about the grey axis
        angle = 2 * math.pi * on * uniform(images, -hue, hue)
        across = images.roll(1, 1) - images.roll(-1, 1)
        images = images.lerp_(images.mean(1, keepdim=True), 1 - angle.cos())
        images = images.addcmul_(across, angle.sin() / math.sqrt(3))
    return images.clamp_(0, 255)


def grey(images: Tensor, chance: float) -> Tensor:
    """Take the colour out."""
    return images.lerp(_luma(images), toss(images, chance))


def blur(images: Tensor, low: float, high: float, chance: float) -> Tensor:
    """A Gaussian whose deviation lies between ``low`` and ``high`` pixels."""
    radius, sigma = math.ceil(2.5 * high), (toss(images, chance) * uniform(images, low, high)).clamp(min=0.01)
    taps = (-0.5 * (torch.arange(-radius, radius + 1, device=images.device) / sigma).square()).softmax(-1)
    taps = taps.expand(-1, 3, -1, -1).reshape(-1, 1, 1, 2 * radius + 1)
    planes = F.pad(images.flatten(0, 1)[None], (radius,) * 4, 'replicate')
    for kernel in (taps, taps.mT):
        planes = F.conv2d(planes, kernel, groups=len(taps))
    return planes.view_as(images)


def erase(
    images: Tensor, sizes: Tensor, chance: float, area: tuple[float, float], aspect: tuple[float, float]
) -> Tensor:
    """Fill a rectangle with noise. ``area`` is its share of the image, and ``aspect`` height over width."""
    pixels = (toss(images, chance) * uniform(images, *area)).flatten() * sizes.prod(1)
    ratio = uniform(images, *map(math.log, aspect)).flatten().exp()
    extent = torch.stack([pixels * ratio, pixels / ratio], 1).sqrt().minimum(sizes)
    near = (sizes - extent) * torch.rand_like(sizes)
    return images.lerp(255 * torch.rand_like(images[:1]), inside(images, near, near + extent))


def mask_blocks(images: Tensor, block: int, share: float, colour: Tensor) -> Tensor:
    """Paint about ``share`` of a grid's cells, ``block`` pixels wide, in ``colour`` [3, 1, 1]."""
    grid = [max(1, round(length / block)) for length in images.shape[2:]]
    dropped = (torch.rand(len(images), 1, *grid, device=images.device) < share).float()
    return images.lerp(colour, F.interpolate(dropped, images.shape[2:]))


def match_colours(
    images: Tensor, sizes: Tensor, others: Tensor, other_sizes: Tensor, chance: float
) -> Tensor:
    """Give each channel of an image the mean and deviation that it has in its partner among ``others``."""

    def moments(pixels: Tensor, extent: Tensor) -> tuple[Tensor, Tensor]:
        mean = _mean(pixels, extent)
        return mean, (_mean((pixels - mean).square(), extent) + 1).sqrt()

    (mean, spread), (new_mean, new_spread) = moments(images, sizes), moments(others, other_sizes)
    matched = new_mean.addcmul(images - mean, new_spread / spread).clamp_(0, 255)
    return images.lerp(matched, toss(images, chance))


def haze(
    images: Tensor, sizes: Tensor, others: Tensor, other_sizes: Tensor, most: float, chance: float
) -> Tensor:
    """Mix in up to ``most`` of an image's partner among ``others``, blurred until it shows no objects."""
    stretched = resample(others, images.shape[2:], sizes / other_sizes, torch.zeros_like(sizes))
    light = F.interpolate(F.adaptive_avg_pool2d(stretched, _HAZE_CELLS), images.shape[2:], mode='bilinear')
    return images.lerp(light, toss(images, chance) * uniform(images, 0, most))
