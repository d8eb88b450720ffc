"""Pictures of images with their boxes or masks."""

import colorsys
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mmda.errors import InputError
from mmda.files import PathLike, written_whole
from mmda.images import fitted

_CAPTION = 18  # pixels of height


def _colour(label: int) -> tuple[int, ...]:
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb((0.33 + label * 0.618) % 1, 0.85, 1.0))


def draw_boxes(
    pixels: np.ndarray, xyxy: np.ndarray, labels: np.ndarray, texts: Sequence[str], side: int | None = None
) -> Image.Image:
    """[H, W, 3] RGB ``pixels`` with [N, 4] boxes coloured by label, scaled to fit ``side`` if given."""
    picture = Image.fromarray(pixels)
    if side:
        height, width = fitted(np.array(pixels.shape[:2]), (side, side))
        picture, xyxy = picture.resize((width, height)), xyxy * width / picture.width
    pen, unit = ImageDraw.Draw(picture), max(1, round(max(picture.size) / 500))
    font = ImageFont.load_default(8 + 3 * unit)
    for box, label, text in reversed(list(zip(xyxy.tolist(), labels.tolist(), texts, strict=True))):
        pen.rectangle(box, outline=_colour(label), width=unit + 1)
        if text:
            left = min(box[0], picture.width - pen.textlength(text, font))
            at = max(0, left), max(0, box[1] - 9 - 3 * unit)
            pen.rectangle(pen.textbbox(at, text, font), fill=_colour(label))
            pen.text(at, text, fill='black', font=font)
    return picture


def draw_mask(pixels: np.ndarray, labels: np.ndarray) -> Image.Image:
    """[H, W, 3] RGB ``pixels``, tinted by their [H, W] ``labels``."""
    colours = np.array([_colour(label) for label in range(labels.max() + 1)], np.uint8)
    return Image.blend(Image.fromarray(pixels), Image.fromarray(colours[labels]), 0.4)


def save_mask(labels: np.ndarray, path: PathLike) -> None:
    """Write [H, W] class numbers as a PNG: with a palette, or in 16 bits if there are too many for one."""
    picture = Image.fromarray(labels.astype(np.uint8 if labels.max() < 256 else np.uint16))
    if picture.mode == 'L':
        picture.putpalette([part for label in range(256) for part in _colour(label)])
    with written_whole(path) as temporary:
        picture.save(temporary, 'PNG')


def output_names(names: Iterable[str], suffix: str) -> list[Path]:
    """``names`` with another suffix, kept apart even where that makes two equal, as a.jpg and a.png."""
    files: dict[str, Path] = {}
    for file in (Path(name).with_suffix(suffix) for name in names):
        while str(file).lower() in files:
            file = file.with_stem(f'{file.stem}_')
        files[str(file).lower()] = file
    return list(files.values())


def refuse_inputs_within(folder: Path, paths: Iterable[str]) -> None:
    """Raise if pictures written into ``folder`` could replace one of ``paths``."""
    folder = folder.resolve()
    if any(Path(path).resolve().is_relative_to(folder) for path in paths):
        raise InputError(
            f'{folder} holds input images, and new pictures would go there. Choose another --out.'
        )


def name_once(labels: np.ndarray, classes: Sequence[str]) -> list[str]:
    """Texts for :func:`draw_boxes` that name one box per class, so that crowds stay visible."""
    named = set(np.unique(labels, return_index=True)[1])
    return [classes[label] if position in named else '' for position, label in enumerate(labels)]


def sheet(rows: Sequence[tuple[str, Sequence[Image.Image]]]) -> Image.Image:
    """Rows of pictures, each under its caption."""
    heights = [_CAPTION + max(picture.height for picture in pictures) + 4 for _, pictures in rows]
    width = max(sum(picture.width + 4 for picture in pictures) for _, pictures in rows)
    page = Image.new('RGB', (max(width, 400), sum(heights)), 'white')
    for (caption, pictures), top in zip(rows, np.cumsum([0, *heights[:-1]]).tolist(), strict=True):
        ImageDraw.Draw(page).text((2, top + 1), caption, fill='black', font=ImageFont.load_default(13))
        left = 2
        for picture in pictures:
            page.paste(picture, (left, top + _CAPTION))
            left += picture.width + 4
    return page


def save_jpeg(picture: Image.Image, path: PathLike) -> None:
    """Write ``picture`` whole, making its folder."""
    with written_whole(path) as temporary:
        picture.save(temporary, 'JPEG', quality=90)
