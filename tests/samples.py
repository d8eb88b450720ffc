"""Writes one small scene in each label format, and miniature trees in the official layouts."""

import json
from pathlib import Path

import numpy as np
from PIL import Image

from mmda.readers.domains import load
from mmda.readers.spec import Spec

# 64x48 images, and (class, x1, y1, x2, y2) with the far corner exclusive.
SCENE = {'a': [('car', 8, 10, 28, 30), ('person', 30, 5, 40, 35)], 'b': [('vélo', 4, 6, 34, 26)]}
NAMES = ['car', 'person', 'vélo']


def put(path, content):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if not isinstance(content, str | bytes):
        content = json.dumps(content, ensure_ascii=False)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def picture(path, size=(48, 64), **options):
    """Noise that differs from file to file."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pixels = np.random.default_rng(list(str(path).encode())).integers(256, size=(*size, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(path, **options)
    return Path(path)


def boxes_of(images):
    """A record in the form of SCENE."""
    scene = {Path(path).stem: [] for path in images.paths}
    for owner, label, box in zip(images.owners, images.labels, images.xyxy.round(2).tolist(), strict=True):
        scene[Path(images.paths[owner]).stem].append((images.classes[label] if label >= 0 else None, *box))
    return scene


def read(path, **options):
    images = load(Spec(str(path), **options))
    assert not images.faults
    return images


def coco_document(scene=SCENE, names=NAMES):
    boxes = [(number, *box) for number, name in enumerate(scene, 1) for box in scene[name]]
    return {
        'images': [
            {'id': n, 'file_name': f'{name}.jpg', 'width': 64, 'height': 48}
            for n, name in enumerate(scene, 1)
        ],
        'categories': [{'id': number, 'name': name} for number, name in enumerate(names, 1)],
        'annotations': [
            {
                'id': n,
                'image_id': owner,
                'category_id': names.index(name) + 1,
                'bbox': [x1, y1, x2 - x1, y2 - y1],
            }
            for n, (owner, name, x1, y1, x2, y2) in enumerate(boxes, 1)
        ],
    }


def coco(root, scene=SCENE, names=NAMES):
    for name in scene:
        picture(Path(root, f'{name}.jpg'))
    return put(Path(root, 'labels.json'), coco_document(scene, names))


def voc_xml(boxes):
    objects = ''.join(
        f'<object><name>{name}</name><difficult>0</difficult><bndbox><xmin>{x1 + 1}</xmin><ymin>'
        f'{y1 + 1}</ymin>'
        f'<xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>'
        for name, x1, y1, x2, y2 in boxes
    )
    return f'<annotation><size><width>64</width><height>48</height></size>{objects}</annotation>'


def voc(root, scene=SCENE):
    for name, boxes in scene.items():
        picture(Path(root, f'JPEGImages/{name}.jpg'))
        put(Path(root, f'Annotations/{name}.xml'), voc_xml(boxes))
    return Path(root)


def yolo(root, scene=SCENE, split='train'):
    for name, boxes in scene.items():
        picture(Path(root, f'images/{split}/{name}.jpg'))
        rows = (
            f'{NAMES.index(c)} {(x1 + x2) / 128} {(y1 + y2) / 96} {(x2 - x1) / 64} {(y2 - y1) / 48}\n'
            for c, x1, y1, x2, y2 in boxes
        )
        put(Path(root, f'labels/{split}/{name}.txt'), ''.join(rows))
    splits = ''.join(f'{folder.name}: images/{folder.name}\n' for folder in Path(root, 'images').iterdir())
    return put(Path(root, 'data.yaml'), f'{splits}names: [{", ".join(NAMES)}]\n')


def kitti(root, scene=SCENE):
    for name, boxes in scene.items():
        picture(Path(root, f'training/image_2/{name}.png'))
        rows = (f'{c} 0.0 0 -1.5 {x1} {y1} {x2} {y2} 1 1 1 0 0 9 0\n' for c, x1, y1, x2, y2 in boxes)
        put(Path(root, f'training/label_2/{name}.txt'), ''.join(rows))
    return Path(root)


def bdd100k(root, scene=SCENE):
    frames = []
    for name, boxes in scene.items():
        picture(Path(root, f'images/100k/val/{name}.jpg'))
        labels = [
            {'category': c, 'box2d': {'x1': x1, 'y1': y1, 'x2': x2 - 1, 'y2': y2 - 1}}
            for c, x1, y1, x2, y2 in boxes
        ]
        frames.append({'name': f'{name}.jpg', 'labels': [*labels, {'category': 'lane', 'poly2d': []}]})
    return put(Path(root, 'labels/det_20/det_val.json'), frames)


def mask(path, regions):
    values = np.zeros((48, 64), np.uint16)
    for value, x1, y1, x2, y2 in regions:
        values[y1:y2, x1:x2] = value
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(values).save(path)


def cityscapes(root):
    """Per split, a frame with two cars, a person, a group of cars and a caravan, and an empty frame."""
    busy = [
        (26000, 2, 4, 30, 24),
        (26001, 20, 14, 50, 40),
        (24000, 52, 5, 64, 35),
        (26, 0, 40, 18, 48),
        (29000, 30, 0, 40, 9),
    ]
    for split in ('train', 'val'):
        for number, regions in enumerate((busy, [(7, 0, 0, 64, 20)])):
            frame = f'{split}/ulm/ulm_00000{number}_000019'
            mask(Path(root, f'gtFine/{frame}_gtFine_instanceIds.png'), regions)
            picture(Path(root, f'leftImg8bit/{frame}_leftImg8bit.png'))
            for beta in (0.005, 0.01, 0.02):
                picture(Path(root, f'leftImg8bit_foggy/{frame}_leftImg8bit_foggy_beta_{beta}.png'))
    return Path(root)


def vistas(root, version, table='config.json', folder='instances'):
    """Per split, a frame with a car, a person, a cyclist, two trains and, in v2.0, a group of people."""
    person = 'human--person' if version == 'v1.2' else 'human--person--individual'
    labels = {
        'nature--sky': False,
        person: True,
        'object--vehicle--car': True,
        'human--rider--bicyclist': True,
    }
    labels |= {
        'object--vehicle--on-rails': False,
        'human--person--person-group' if version == 'v2.0' else 'void': False,
    }
    put(Path(root, table), {'labels': [{'name': name, 'instances': flag} for name, flag in labels.items()]})
    regions = [
        (256, 0, 0, 9, 20),
        (513, 10, 0, 40, 20),
        (768, 45, 0, 55, 20),
        (1024, 0, 25, 20, 45),
        (1024, 25, 25, 45, 45),
    ]
    for split in ('training', 'validation'):
        mask(Path(root, split, folder, 'key.png'), [*regions, (1280, 50, 25, 60, 45)])
        picture(Path(root, split, 'images/key.jpg'))
    return Path(root)


def official_trees(root):
    """Every benchmark's data, under the names that the configs expect."""
    cityscapes(root / 'cityscapes')
    vistas(root / 'vistas', 'v1.2')
    voc(root / 'sim10k/VOC2012', {'1': [('car', 5, 5, 45, 35), ('motorbike', 50, 5, 60, 30)], '2': []})
    objects = [('cat', 5, 5, 45, 35), ('person', 40, 5, 60, 45)]
    for year in ('VOC2007', 'VOC2012'):
        voc(root / 'VOCdevkit' / year, {'in': objects, 'out': objects})
        put(root / 'VOCdevkit' / year / 'ImageSets/Main/train.txt', 'in\n')
        put(root / 'VOCdevkit' / year / 'ImageSets/Main/trainval.txt', 'in\nout\n')
    voc(root / 'clipart', {str(number): objects for number in range(10)})
    return root
