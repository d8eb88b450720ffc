"""A look at the data as training will see it, before any model is built."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from mmda.apis.arguments import Paths, Renames, data_section
from mmda.drawing import draw_boxes, name_once, save_jpeg, sheet
from mmda.files import PathLike
from mmda.images import open_image
from mmda.readers.domains import Data, Domains, load_domains
from mmda.records import ImageSet, Kind

_COLUMNS, _ROWS, _SIDE = 4, 2, 360  # of the contact sheet, per domain


class Checked(NamedTuple):
    """The result of :func:`check`."""

    domains: Domains  # each set has its ``notes`` and ``faults``
    contact_sheet: Path | None  # None if no image could be read


def _picture(images: ImageSet, number: int) -> Image.Image:
    boxes = images.keep_boxes((images.owners == number) & (images.kinds == Kind.PLAIN))
    texts = name_once(boxes.labels, images.classes)
    return draw_boxes(open_image(images.paths[number]).pixels, boxes.xyxy, boxes.labels, texts, _SIDE)


def check(
    source: Paths,
    target: Paths | None = None,
    *,
    val: Paths | None = None,
    out: PathLike = 'work_dirs/check',
    class_map: Renames = None,
    split: PathLike | None = None,
    val_split: PathLike | None = None,
    image_root: PathLike | None = None,
    target_image_root: PathLike | None = None,
    val_image_root: PathLike | None = None,
) -> Checked:
    """Validate the data as :func:`mmda.adapt` does, and draw ``out/contact_sheet.jpg``.

    Unusable images are listed instead of raised; ``domains.require_usable()`` raises as training would.
    """
    roots = image_root, target_image_root, val_image_root
    data = Data(**data_section(source, target, val, class_map, split, val_split, *roots))
    domains = load_domains(data, labelled={'source', 'val'}, unlabelled={'target'} if target else ())
    rows = []
    for domain, images in domains.sets.items():
        spread = np.linspace(0, len(images) - 1, min(len(images), _COLUMNS * _ROWS)).astype(int)
        pictures = [_picture(images, number) for number in spread]
        rows += [
            ('' if at else domain, pictures[at : at + _COLUMNS]) for at in range(0, len(pictures), _COLUMNS)
        ]
    if not rows:
        return Checked(domains, None)
    save_jpeg(sheet(rows), file := Path(out, 'contact_sheet.jpg'))
    return Checked(domains, file)
