"""Pictures of images with their boxes."""

import colorsys
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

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
