"""PASCAL VOC XML, in a VOC root or loose among the images, as labelling tools save it."""

from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from mmda.errors import InputError
from mmda.files import MAX_TEXT_BYTES, read_bytes
from mmda.progress import track
from mmda.readers.collect import Collector, number
from mmda.readers.disk import ImagesByStem, child, fold, walk
from mmda.readers.spec import Spec
from mmda.readers.splits import REPEATED, Chosen, choose
from mmda.records import ImageSet, Kind


def find_roots(path: str) -> list[Path]:
    """The folder itself if it is a VOC root, or else the roots one or two levels below it."""
    for pattern in ('JPEGImages', '*/JPEGImages', '*/*/JPEGImages'):
        if found := sorted(Path(path).glob(pattern)):
            return [images.parent for images in found if images.parent.parent.name != '__MACOSX']
    return []


def _root(spec: Spec) -> Path:
    root, *others = find_roots(spec.path) or [Path(spec.path)]
    if others:
        raise InputError(
            f'{spec.path} holds several VOC roots, such as {root} and {others[0]}. '
            'Name each one that you want.'
        )
    return root


def _choose(spec: Spec, root: Path, files: list[str]) -> Chosen:
    return choose(spec, files, root / 'ImageSets' / 'Main')


def _image_files(spec: Spec, root: Path) -> list[str]:
    return walk(spec.image_root or child(root, 'JPEGImages') or root)


def list_images(spec: Spec) -> ImageSet:
    root = _root(spec)
    chosen = _choose(spec, root, _image_files(spec, root))
    return ImageSet.unlabelled(chosen.title, chosen.files)


def _parse(file: str) -> Element:
    data = read_bytes(file, MAX_TEXT_BYTES)
    if not data.strip():
        raise InputError(f'{file} is empty. Save its labels again, or remove it.')
    try:
        tree = ElementTree.fromstring(data)
    except DefusedXmlException:
        raise InputError(
            f'{file}: XML entities are refused. Remove the DOCTYPE and write the text out.'
        ) from None
    except (ParseError, ValueError, LookupError) as error:
        raise InputError(
            f'{file}: not readable XML ({error}). Save it in the UTF-8 encoding, with & written as &amp;.'
        ) from None
    for element in tree.iter():
        element.tag = element.tag.rpartition('}')[2].lower()
    if tree.tag != 'annotation':
        raise InputError(
            f'{file}: not VOC XML, which starts with <annotation>. Export the labels as PASCAL VOC.'
        )
    return tree


def _add_object(collector: Collector, item: Element, where: str) -> None:
    name, box = item.findtext('name', '').strip(), item.find('bndbox')
    if not name or box is None:
        raise InputError(f'{where} has no <{"bndbox" if name else "name"}>. Add it, or remove the object.')
    x1, y1, x2, y2 = (
        number(box.findtext(tag), f'{where}, <{tag}>') for tag in ('xmin', 'ymin', 'xmax', 'ymax')
    )
    flag = fold(item.findtext('difficult', ''))
    difficult = flag in ('true', 'yes') or (
        flag not in ('', 'false', 'no', 'unspecified') and number(flag, f'{where}, <difficult>')
    )
    # Pixels count from 1 and both corners belong to the box. Equal corners are a stray click: it stays empty.
    corners = (x1 - (x1 < x2), y1 - (y1 < y2), x2 - (x2 < x1), y2 - (y2 < y1))
    collector.box(name, corners, Kind.DIFFICULT if difficult else Kind.PLAIN)


def read(spec: Spec) -> ImageSet:
    root = _root(spec)
    label_files = walk(child(root, 'Annotations') or root, ('.xml',))
    # Given only the folder of XML files, the images are looked for beside it.
    image_files = _image_files(spec, root) or _image_files(spec, root.absolute().parent)
    pairs, chosen, collector = ImagesByStem(image_files), _choose(spec, root, label_files), Collector()
    for file in track(chosen.files, 'Reading labels', len(chosen.files)):
        tree = _parse(file)
        size = (
            number(tree.findtext(f'size/{tag}', '').strip() or '0', f'{file}, <{tag}>')
            for tag in ('height', 'width')
        )
        collector.image(pairs.of(file, tree.findtext('filename', '').strip()), *size)
        for position, item in enumerate(tree.findall('object'), 1):
            _add_object(collector, item, f'{file}: object {position}')
    images = collector.finish(chosen.title).noting(REPEATED, chosen.repeated)
    if len(chosen.files) < len(label_files):
        return images
    return images.noting(
        'images left out because they have no XML file', sorted(set(image_files) - set(images.paths))
    )
