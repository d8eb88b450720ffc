"""One domain's stream of training batches."""

import cv2
import numpy as np
import torch

from mmda.datasets.cache import ImageCache
from mmda.datasets.order import Order
from mmda.images import fitted
from mmda.records import ImageSet, Kind
from mmda.structures import Boxes, View


def round_up(values: np.ndarray, divisor: int) -> np.ndarray:
    """The next multiples of ``divisor``."""
    return -(-values // divisor) * divisor


def plan_canvases(sizes: np.ndarray) -> np.ndarray:
    """At most five [K, 2] canvases, smallest first, such that any of the [I, 2] ``sizes`` fit one together.

    Each canvas costs a CUDA graph. Landscape and portrait images each get one for their squarer half.
    """
    canvases = [sizes.max(0)]
    for group in (sizes[sizes[:, 0] <= sizes[:, 1]], sizes[sizes[:, 0] > sizes[:, 1]]):
        if len(group):
            aspect = group.max(1) / group.min(1)
            canvases += [group.max(0), group[aspect <= np.median(aspect)].max(0)]
    unique = np.unique(canvases, axis=0)
    return unique[np.argsort(unique.prod(1), kind='stable')]


class Branch:
    """Images are batched with others of their shape, in the order that :class:`Order` gives.

    Args:
        images: Crowd and difficult boxes are left out. A set without classes gives no ``truth``.
        domain: Its name.
        seed: Of the run.
        scale: Images are resized to fit this long and short side, in pixels.
        divisor: Canvases are multiples of this, in pixels.
        batch_size: Images per batch.
        flip: The chance of mirroring an image.
        cache: Of the resized images.
    """

    def __init__(
        self,
        images: ImageSet,
        domain: str,
        seed: int,
        scale: tuple[int, int],
        divisor: int,
        batch_size: int,
        flip: float,
        cache: ImageCache | None = None,
    ) -> None:
        self.cache = cache or ImageCache(0)
        self.paths, self.labelled = images.paths, bool(images.classes)
        self.sizes = fitted(images.sizes, scale)
        self.canvases = plan_canvases(round_up(self.sizes, divisor))
        self.order = Order(self._canvas_numbers(self.sizes), domain, seed, batch_size, flip)

        plain = np.flatnonzero(images.kinds == Kind.PLAIN)
        images = images.keep_boxes(plain[np.argsort(images.owners[plain], kind='stable')])
        factors = (self.sizes / images.sizes)[images.owners, ::-1]
        self.xyxy, self.labels = (images.xyxy * np.tile(factors, 2)).astype(np.float32), images.labels
        self.starts = np.searchsorted(images.owners, np.arange(len(images) + 1))
        self.most_boxes = max(1, int(np.diff(self.starts).max()))

    def _canvas_numbers(self, sizes: np.ndarray) -> np.ndarray:
        return (sizes[..., None, :] <= self.canvases).all(-1).argmax(-1)

    def batch(self, number: int) -> tuple[View, list[str]]:
        """The resized, mirrored and padded images of a batch, and their files."""
        chosen, mirrored = self.order.chosen(number), self.order.mirrored(number)
        files, sizes = [self.paths[i] for i in chosen], self.sizes[chosen]
        canvas = np.zeros((len(chosen), *self.canvases[self._canvas_numbers(sizes.max(0))], 3), np.uint8)
        for slot, file, size, mirror in zip(canvas, files, sizes, mirrored, strict=True):
            pixels = self.cache.resized(file, size)
            slot[: size[0], : size[1]] = cv2.flip(pixels, 1) if mirror else pixels
        truth = self._truth(chosen, mirrored) if self.labelled else None
        return View(torch.from_numpy(canvas), torch.from_numpy(sizes).float(), truth), files

    def _truth(self, chosen: np.ndarray, mirrored: np.ndarray) -> Boxes:
        counts = self.starts[chosen + 1] - self.starts[chosen]
        capacity = 32  # in a few steps, so that one crowded image does not slow every batch
        while capacity < counts.max():
            capacity *= 4
        valid = np.arange(min(capacity, self.most_boxes)) < counts[:, None]
        rows = np.concatenate([np.arange(self.starts[i], self.starts[i + 1]) for i in chosen])
        xyxy, labels = np.zeros((*valid.shape, 4), np.float32), np.zeros(valid.shape, np.int64)
        xyxy[valid], labels[valid] = self.xyxy[rows], self.labels[rows]
        xyxy[mirrored, :, ::2] = self.sizes[chosen][mirrored, 1, None, None] - xyxy[mirrored, :, 2::-2]
        return Boxes(*map(torch.from_numpy, (xyxy, labels, valid.astype(np.float32), valid)))
