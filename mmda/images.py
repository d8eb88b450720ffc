"""Decoding and resizing. Training, scoring and prediction all see an image through these functions."""

import io
import warnings
from typing import NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps

from mmda.errors import InputError
from mmda.files import PathLike, read_bytes

SUFFIXES = ('.jpg', '.jpeg', '.jfif', '.png', '.bmp', '.tif', '.tiff', '.webp', '.ppm', '.pgm')
MAX_IMAGE_BYTES = 1 << 30
MAX_PIXELS = 250_000_000

# Pillow only reads headers here, and the limit above takes the place of its own.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
warnings.filterwarnings('ignore', category=Image.DecompressionBombWarning)


class Decoded(NamedTuple):
    """An image file's contents."""

    pixels: np.ndarray
    orientation: int  # its EXIF tag: 1 is upright, and 5 to 8 swap height and width


def _header(path: PathLike, data: bytes) -> Image.Image:
    try:
        header = Image.open(io.BytesIO(data), formats=('JPEG', 'PNG', 'BMP', 'TIFF', 'WEBP', 'PPM'))
    except Image.DecompressionBombError:
        header = None
    if header is None or header.width * header.height > MAX_PIXELS:
        raise InputError(f'{path}: over the limit of {MAX_PIXELS // 10**6} megapixels. Cut it into tiles.')
    if header.mode == 'F' or (header.mode, header.format) == ('I', 'TIFF'):
        kind = 'float32' if header.mode == 'F' else 'signed or 32-bit'
        raise InputError(f'{path}: {kind} pixels have no fixed range. Save it with 8 or 16 unsigned bits.')
    return header


def decode(path: PathLike, flags: int) -> Decoded:
    """OpenCV's decoding of a file under ``flags``, turned upright, if its header is within the limits."""
    data = read_bytes(path, MAX_IMAGE_BYTES)
    try:
        header = _header(path, data)
        orientation = Image.Image.getexif(header).get(ExifTags.Base.Orientation, 1)  # PNG's would decode
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags | cv2.IMREAD_IGNORE_ORIENTATION)
    except InputError:
        raise
    except (OSError, ValueError, SyntaxError, cv2.error):
        pixels = None
    if pixels is None:
        raise InputError(f'{path}: empty, cut short or not an image. Replace or remove it.')
    if orientation not in range(2, 9):
        return Decoded(pixels, 1)
    if header.format != 'TIFF':  # which OpenCV always turns, while it never turns WebP
        down, across = (-1 if orientation in flipped else 1 for flipped in ((3, 4, 7, 8), (2, 3, 6, 7)))
        pixels = np.ascontiguousarray(
            (pixels.swapaxes(0, 1) if orientation > 4 else pixels)[::down, ::across]
        )
    return Decoded(pixels, orientation)


def open_image(path: PathLike) -> Decoded:
    """[H, W, 3] uint8 RGB, turned upright as the file's EXIF tag says. Transparency is discarded.

    A 16-bit file is taken to hold the fewest of 8, 10, 12, 14 and 16 bits that fit its brightest pixel.
    """
    pixels, orientation = decode(path, cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    return Decoded(cv2.cvtColor(_in_8_bits(pixels), cv2.COLOR_BGR2RGB), orientation)


def _in_8_bits(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype != np.uint16:
        return pixels
    bits = max(8, int(pixels.max()).bit_length())
    return (pixels >> (bits + bits % 2 - 8)).astype(np.uint8)


def as_pixels(image: np.ndarray | Image.Image) -> np.ndarray:
    """What :func:`open_image` would give for a file of this PIL image, or of this RGB, RGBA or grey array."""
    if isinstance(image, Image.Image):
        upright = ImageOps.exif_transpose(image)
        image = np.asarray(upright if upright.mode[0] in 'IF' else upright.convert('RGB'))
    pixels = np.atleast_3d(array := np.asarray(image))
    fits = array.ndim in (2, 3) and pixels.size and pixels.shape[2] in (1, 3, 4)
    if not (fits and pixels.dtype in (np.uint8, np.uint16)):
        raise InputError(
            f'The image is {array.dtype} {list(array.shape)}. Give uint8 or uint16, as [H, W, 3] or [H, W].'
        )
    return np.ascontiguousarray(np.broadcast_to(_in_8_bits(pixels[..., :3]), (*pixels.shape[:2], 3)))


def open_mask(path: PathLike, first_channel: bool = False) -> np.ndarray:
    """[H, W] uint8 or uint16 class values: a palette's indices, grey levels, or the ``first_channel``."""
    values = decode(path, cv2.IMREAD_UNCHANGED).pixels
    if values.ndim == 2:
        return values
    with Image.open(path) as image:
        if image.mode == 'P':  # which OpenCV turns into its colours
            return np.asarray(ImageOps.exif_transpose(image))
    if not first_channel and (values[..., :2] != values[..., 2:3]).any():
        raise InputError(f'{path}: a mask in colours. Save class numbers, as a grey or palette PNG.')
    return np.ascontiguousarray(values[..., 2])


def fitted(sizes: np.ndarray, scale: tuple[int, int]) -> np.ndarray:
    """The [..., 2] ``sizes`` scaled to fit the long and the short side of ``scale``, as MMDetection does."""
    factor = np.minimum(max(scale) / sizes.max(-1, keepdims=True), min(scale) / sizes.min(-1, keepdims=True))
    return (sizes * factor + 0.5).astype(np.int64).clip(min=1)


def resize(pixels: np.ndarray, size: np.ndarray) -> np.ndarray:
    """To ``size`` (height, width), with MMDetection's default interpolation."""
    return cv2.resize(pixels, (int(size[1]), int(size[0])), interpolation=cv2.INTER_LINEAR)
