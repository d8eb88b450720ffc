"""Detections as the label files of YOLO and VOC, one per image, for a labelling tool to start from."""

import re
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from mmda.records import Detections


def yolo_text(found: Detections, size: Sequence[int]) -> str:
    """A line per box: its class number, centre and extent, as shares of ``size`` (height, width)."""
    near, far = found.xyxy[:, :2], found.xyxy[:, 2:]
    shares = np.concatenate([(near + far) / 2, far - near], 1) / np.tile(size[::-1], 2)
    rows = zip(found.labels, shares, strict=True)
    return ''.join(f'{label} {" ".join(f"{share:.6f}" for share in row)}\n' for label, row in rows)


def _fill(parent: Element, **fields: object) -> Element:
    for tag, value in fields.items():
        SubElement(parent, tag).text = re.sub('[\x00-\x1f]', ' ', str(value))  # which XML cannot hold
    return parent


def voc_text(found: Detections, size: Sequence[int], name: str, classes: Sequence[str]) -> str:
    """The XML of the image ``name``. Its corners are whole pixels, counted from 1 and inclusive."""
    root = _fill(Element('annotation'), filename=Path(name).name)
    _fill(SubElement(root, 'size'), width=size[1], height=size[0], depth=3)
    for label, (x1, y1, x2, y2) in zip(found.labels, found.xyxy.round().astype(int), strict=True):
        entry = _fill(SubElement(root, 'object'), name=classes[label], difficult=0)
        _fill(SubElement(entry, 'bndbox'), xmin=min(x1 + 1, x2), ymin=min(y1 + 1, y2), xmax=x2, ymax=y2)
    indent(root)
    return tostring(root, encoding='unicode') + '\n'
