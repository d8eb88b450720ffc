"""A synthetic clear-to-fog pair for the demo: cars and people drawn on a road."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from mmda.drawing import save_mask
from mmda.files import write_text
from mmda.readers import coco
from mmda.readers.collect import Collector

_HEIGHT, _WIDTH = 128, 192
_PIXEL_CLASSES = 'background', 'road', 'car', 'person'


def _colour(random: np.random.Generator, low: int = 0, high: int = 255) -> list[int]:
    return random.integers(low, high, 3).tolist()


def _car(image: np.ndarray, x: int, y: int, width: int, height: int, random: np.random.Generator) -> None:
    paint, wheel = _colour(random), height // 5
    cv2.rectangle(image, (x + width // 4, y), (x + 3 * width // 4, y + height // 2), paint, -1)
    cv2.rectangle(image, (x + width // 3, y + 2), (x + 2 * width // 3, y + height // 3), (230, 210, 170), -1)
    cv2.rectangle(image, (x, y + 2 * height // 5), (x + width, y + height - wheel), paint, -1)
    for centre in (x + width // 4, x + 3 * width // 4):
        cv2.circle(image, (centre, y + height - wheel), wheel, (20, 20, 20), -1, cv2.LINE_AA)


def _person(image: np.ndarray, x: int, y: int, width: int, height: int, random: np.random.Generator) -> None:
    head, middle, hips = height // 9, x + width // 2, y + 3 * height // 5
    trousers = _colour(random, 0, 120)
    for foot in (x + 1, x + width - 1):
        cv2.line(image, (middle, hips), (foot, y + height - 1), trousers, 3, cv2.LINE_AA)
    cv2.rectangle(image, (x + 2, y + 2 * head), (x + width - 2, hips), _colour(random), -1)
    cv2.circle(image, (middle, y + head), head, _colour(random, 70, 220), -1, cv2.LINE_AA)


def _scene(random: np.random.Generator, collector: Collector) -> tuple[np.ndarray, np.ndarray]:
    """A BGR image and its mask of ``_PIXEL_CLASSES``."""
    horizon = int(random.integers(35, 55))
    image = np.full((_HEIGHT, _WIDTH, 3), int(random.integers(70, 130)), np.uint8)
    image[:horizon] = 235, 190, int(random.integers(110, 170))
    for x, width, height in random.integers((0, 10, 8), (_WIDTH, 35, 35), (7, 3)).tolist():
        cv2.rectangle(image, (x, horizon - height), (x + width, horizon), _colour(random, 60, 200), -1)
    mask = np.zeros((_HEIGHT, _WIDTH), np.uint8)
    mask[horizon:] = _PIXEL_CLASSES.index('road')
    for lane in random.permutation(3)[: random.integers(2, 4)].tolist():
        size = int(random.integers(30, 58))
        name, draw, width, height = (
            ('car', _car, size, size // 2),
            ('person', _person, size * 2 // 5, size),
        )[random.integers(2)]
        x = lane * 64 + int(random.integers(1, 63 - width))
        y = int(random.integers(max(horizon + 15 - height, 1), _HEIGHT - height - 1))
        before = image.copy()
        draw(image, x, y, width, height, random)
        mask[(image != before).any(-1)] = _PIXEL_CLASSES.index(name)
        collector.box(name, (x, y, x + width + 1, y + height + 1))
    return image, mask


def _fog(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Koschmieder's law: light fades towards the haze's grey with distance, which grows up the image."""
    distance = np.linspace(1.3, 0.8, _HEIGHT)[:, None, None] * random.uniform(1.3, 2.0)
    through = np.exp(-distance)
    return cv2.GaussianBlur(image, (0, 0), 1.0) * through + random.uniform(180, 220) * (1 - through)


def write_pair(
    folder: Path,
    counts: tuple[int, int, int] = (200, 200, 100),
    size: tuple[int, int] = (_HEIGHT, _WIDTH),
    masks: bool = False,
) -> None:
    """Write ``source``, ``target`` and ``val``, each a folder and a COCO file, with ``counts`` images.

    ``size`` is their height and width in pixels. With ``masks``, each folder holds ``images`` and ``masks``.
    """
    for seed, (name, count) in enumerate(zip(('source', 'target', 'val'), counts, strict=True)):
        random, collector = np.random.default_rng(seed), Collector(('car', 'person'))
        below = f'{name}/images' if masks else name
        (folder / below).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            collector.image(file := f'{below}/{number:03}.png', *size)
            image, mask = _scene(random, collector)
            image = cv2.resize(image if name == 'source' else _fog(image, random), size[::-1])
            noisy = (image + random.normal(0, 3, image.shape)).clip(0, 255).astype(np.uint8)
            cv2.imencode('.png', noisy)[1].tofile(folder / file)
            if masks:
                resized = cv2.resize(mask, size[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
                save_mask(resized, folder / name / 'masks' / Path(file).name)
        images = collector.finish(name)
        stretch = np.tile([size[1] / _WIDTH, size[0] / _HEIGHT], 2)
        coco.write(folder / f'{name}.json', replace(images, xyxy=images.xyxy * stretch), images.paths)
    if masks:
        write_text(folder / 'classes.txt', '\n'.join(_PIXEL_CLASSES))
