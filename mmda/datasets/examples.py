"""Batches for classification and segmentation."""

import cv2
import numpy as np
import torch

from mmda.datasets.order import Order
from mmda.images import open_image, open_mask
from mmda.records import Examples
from mmda.structures import Labelled, Query

_QUERY_NUMBERS = 1 << 20  # of input, per batch that is scored


def _centre(pixels: np.ndarray, crop: float | None) -> np.ndarray:
    if crop is None:
        return pixels
    side = max(1, round(min(pixels.shape[:2]) * crop))
    top, left = ((length - side) // 2 for length in pixels.shape[:2])
    return pixels[top : top + side, left : left + side]


class Inputs:
    """The network's view of a set: RGB images resized to ``scale`` (width, height), or points as they are.

    With ``crop``, only the middle square of that share of the short side is used.
    """

    def __init__(self, examples: Examples, scale: tuple[int, int], crop: float | None) -> None:
        self.examples, self.scale, self.crop = examples, scale, crop
        self._ready = None if examples.arrays is None else np.stack(list(map(self.fit, examples.arrays)))

    def fit(self, pixels: np.ndarray) -> np.ndarray:
        """One image [H, W] or [H, W, C], as [height, width, 3]."""
        if pixels.ndim == 1:
            return pixels
        pixels = _centre(pixels, self.crop)
        shrinks = pixels.shape[1] > self.scale[0] and pixels.shape[0] > self.scale[1]
        fitted = cv2.resize(pixels, self.scale, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)
        return fitted if fitted.ndim == 3 else cv2.cvtColor(fitted, cv2.COLOR_GRAY2RGB)

    def take(self, numbers: np.ndarray) -> np.ndarray:
        """A new array of those examples."""
        if self._ready is not None:
            return self._ready[numbers]
        return np.stack([self.fit(open_image(path).pixels) for path in self.examples.names[numbers]])


class ExampleBranch:
    """One domain's stream of training batches. The arguments are those of ``Inputs`` and ``Order``."""

    def __init__(
        self,
        examples: Examples,
        domain: str,
        seed: int,
        scale: tuple[int, int],
        crop: float | None,
        batch_size: int,
        flip: float,
    ) -> None:
        self.examples, self.inputs = examples, Inputs(examples, scale, crop)
        self.order = Order(np.zeros(len(examples), np.int8), domain, seed, batch_size, flip)

    def batch(self, number: int) -> tuple[Labelled, list[str]]:
        """The inputs and labels of a batch, and their names."""
        chosen, examples = self.order.chosen(number), self.examples
        inputs, labels = self.inputs.take(chosen), None
        if examples.masks is not None:
            masks = (open_mask(path, examples.first_channel) for path in examples.masks[chosen])
            exact = cv2.INTER_NEAREST_EXACT
            labels = examples.lookup(
                np.stack([cv2.resize(m, self.inputs.scale, interpolation=exact) for m in masks])
            )
        elif examples.values is not None:
            labels = examples.lookup(examples.values[chosen])
        mirrored = self.order.mirrored(number)
        for array in (array for array in (inputs, labels) if array is not None and array.ndim > 2):
            array[mirrored] = array[mirrored, :, ::-1]
        truth = None if labels is None else torch.from_numpy(labels)
        return Labelled(torch.from_numpy(inputs), truth), list(examples.names[chosen])


class Queries:
    """A set in batches to label. For ``per_pixel`` labels a batch is one image."""

    def __init__(self, inputs: Inputs, classes: tuple[str, ...], per_pixel: bool) -> None:
        self.inputs, self.per_pixel, self.metainfo = inputs, per_pixel, {'classes': classes}
        self.batch_size = 1 if per_pixel else max(1, _QUERY_NUMBERS // inputs.take(np.arange(1)).size)

    def __len__(self) -> int:
        return -(-len(self.inputs.examples) // self.batch_size)

    def __getitem__(self, number: int) -> Query:
        start, examples = number * self.batch_size, self.inputs.examples
        numbers = np.arange(start, min(start + self.batch_size, len(examples)))
        if not self.per_pixel:
            return Query(torch.from_numpy(self.inputs.take(numbers)), (1, 1), numbers)
        pixels = open_image(examples.names[number]).pixels
        return Query(torch.from_numpy(self.inputs.fit(pixels)[None]), pixels.shape[:2], numbers)
