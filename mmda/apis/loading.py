"""A trained detector as a Python function."""

import os
from typing import NamedTuple

import numpy as np
from PIL import Image

import mmda.register  # noqa: F401
from mmda.apis.detecting import Predictor
from mmda.datasets.loaders import to_sample
from mmda.errors import InputError
from mmda.files import PathLike
from mmda.hardware import default_device
from mmda.images import as_pixels, open_image
from mmda.models.model_file import SavedModel, load_model


class Objects(NamedTuple):
    """N objects in one image, by falling score."""

    boxes: np.ndarray  # [N, 4] float32: x1, y1, x2, y2 in the image's pixels
    scores: np.ndarray  # [N] in 0..1
    names: list[str]  # [N] each one's class


class Model:
    """Call it on an image. ``classes`` are the names that it knows."""

    def __init__(self, saved: SavedModel) -> None:
        self.classes, self._saved, self._predictor = saved.classes, saved, Predictor(saved.net)

    def __call__(self, image: PathLike | np.ndarray | Image.Image, min_score: float = 0.5) -> Objects:
        """The objects in a file, a PIL image, or an array: RGB [H, W, 3] or grey [H, W], uint8 or uint16."""
        pixels = open_image(image).pixels if isinstance(image, str | os.PathLike) else as_pixels(image)
        divisor = self._saved.net.data_preprocessor.pad_size_divisor
        (found,) = self._predictor([to_sample(pixels, self._saved.scale, divisor)])
        found = found.above(min_score)
        return Objects(found.xyxy, found.scores, [self.classes[label] for label in found.labels])


def load(model: PathLike, device: str | None = None) -> Model:
    """Open a trained detector.

    Args:
        model: A run's folder, its ``model.safetensors``, or a checkpoint.
        device: Such as ``cpu``; by default the GPU, if there is one.
    """
    saved = load_model(model)
    if saved.net.task != 'detection':
        raise InputError(f'{model} is for {saved.net.task}, and this opens detectors. Use mmda.predict.')
    saved.net.to(device or default_device())
    return Model(saved)
