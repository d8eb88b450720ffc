"""Label files as people save them: the clean file's result, a counted repair, or an error that names them."""

import json
import re
import unicodedata
from pathlib import Path

import pytest
import samples
from samples import SCENE, boxes_of, picture, put, read

from mmda.errors import InputError
from mmda.readers.formats import read_unlabelled
from mmda.readers.spec import Spec
from mmda.records import Kind

WRITERS = [samples.coco, samples.voc, samples.yolo, samples.kitti, samples.bdd100k]


@pytest.mark.parametrize('write', WRITERS)
def test_each_format_is_recognised_and_gives_the_same_record(write):
    images = read(write('set'))
    assert boxes_of(images) == SCENE
    assert not images.notes


@pytest.mark.parametrize('write', WRITERS)
@pytest.mark.parametrize('encoding', ['utf-8-sig', 'utf-16'])
def test_windows_text_reads_the_same(write, encoding):
    path = write('set')
    for file in Path('set').rglob('*'):
        if file.suffix in ('.json', '.xml', '.txt', '.yaml'):
            put(file, file.read_text('utf-8').replace('\n', ' \r\n\r\n').encode(encoding))
    put('set/Annotations/._a.xml' if write is samples.voc else 'set/.DS_Store', b'\0\5')
    assert boxes_of(read(path)) == SCENE


@pytest.mark.parametrize('write', WRITERS)
def test_convert_round_trips_and_takes_a_split(write, cli):
    path = write('set')
    assert cli('convert', path, '--out', 'out/all.json')[0] == 0
    assert boxes_of(read('out/all.json')) == SCENE
    assert cli('convert', path, '--split', put('ids.txt', 'b\n'), '--out', 'out/b.json')[0] == 0
    assert boxes_of(read('out/b.json')) == {'b': SCENE['b']}


@pytest.mark.parametrize('write', WRITERS)
def test_a_target_is_listed_without_its_labels(write):
    path = write('set')
    expected = read(path).paths
    for file in Path('set').rglob('*'):
        if file.suffix in ('.xml', '.txt'):
            put(file, 'broken')
        elif file.suffix == '.json':
            put(file, re.sub('"(bbox|box2d)": ', r'"\1": "broken", "was": ', file.read_text('utf-8')))
    assert read_unlabelled(Spec(str(path), role='train')).paths == expected


def edited_coco(edit):
    document = samples.coco_document()
    edit(document)
    return put(samples.coco('set'), document)


def first_box(**values):
    return lambda document: document['annotations'][0].update(values)


def each(section, change):
    return lambda document: [entry.update(change(entry)) for entry in document[section]]


@pytest.mark.parametrize(
    'edit',
    [
        each('annotations', lambda a: {'bbox': list(map(str, a['bbox'])), 'iscrowd': '0', 'area': 0}),
        each(
            'annotations',
            lambda a: {'id': None, 'image_id': str(a['image_id']), 'category_id': float(a['category_id'])},
        ),
        each('images', lambda i: {'id': str(i['id']), 'width': None, 'height': 0}),
        each('images', lambda i: {'file_name': '.\\' + i['file_name'].upper()}),
        lambda document: document['categories'].reverse(),
        first_box(area=float('nan')),
    ],
)
def test_untidy_coco_reads_as_the_clean_file(edit):
    images = read(edited_coco(edit))
    assert boxes_of(images) == SCENE
    assert images.classes == tuple(samples.NAMES)
    assert not images.kinds.any()


@pytest.mark.parametrize(
    ('edit', 'first', 'note'),
    [
        (first_box(bbox=[50, 10, 30, 20]), ('car', 50, 10, 64, 30), 'clipped to the image: 1'),
        (first_box(bbox=[28, 30, -20, -20]), SCENE['a'][0], 'swapped: 1'),
        (first_box(bbox=[70, 10, 30, 20]), SCENE['a'][1], 'outside the image: 1'),
        (first_box(bbox=[8, 10, 0, 20]), SCENE['a'][1], 'empty or outside the image: 1'),
        (first_box(image_id=9), SCENE['a'][1], 'image_id: 1 (first: annotation 1)'),
    ],
)
def test_bad_boxes_are_repaired_or_dropped_and_counted(edit, first, note):
    images = read(edited_coco(edit))
    assert boxes_of(images)['a'][0] == first
    assert [note in text for text in images.notes] == [True]


def as_corners(document):
    document['annotations'] = [{'image_id': 1, 'category_id': 1, 'bbox': [40, 20, 60, 40]}] * 10


@pytest.mark.parametrize(
    ('edit', 'message'),
    [
        (first_box(category_id=0), 'annotation 1 has category_id 0'),
        (first_box(bbox=[float('nan'), 1, 2, 3]), 'annotation 1 has NaN'),
        (first_box(bbox=['8,5', 1, 2, 3]), 'annotations[0].bbox[0]'),
        (each('images', lambda _: {'id': 1}), 'image id 1 stands for both a.jpg and b.jpg'),
        (each('images', lambda _: {'width': 128, 'height': 96}), 'declares 128x96, but it decodes to 64x48'),
        (each('images', lambda i: {'file_name': 'gone/' + i['file_name']}), '--image-root'),
        (each('annotations', lambda a: {'bbox': [v / 64 for v in a['bbox']]}), 'normalised'),
        (as_corners, '[x1, y1, x2, y2]'),
        (lambda document: document.pop('annotations'), 'no "annotations"'),
        (lambda document: document.pop('categories'), 'no "categories"'),
        (lambda document: document['annotations'].clear(), 'no usable boxes'),
        (
            lambda document: document['annotations'].extend(document['annotations'][:1] * 20_000),
            'over the limit',
        ),
    ],
)
def test_wrong_coco_is_one_line_that_names_the_file(edit, message, cli):
    status, _, errors = cli('check', edited_coco(edit))
    assert status == 1
    assert message in errors
    assert 'labels.json' in errors
    assert errors.count('\n') == 1


@pytest.mark.parametrize(
    ('content', 'message'),
    [
        (json.dumps(samples.coco_document(), ensure_ascii=False).encode('cp1252'), 'Windows-1252'),
        (json.dumps(samples.coco_document())[:-9], 'cut short'),
        ('', 'not valid JSON'),
        ('{"a":' * 100_000, 'JSON'),
    ],
    ids=['cp1252', 'cut', 'empty', 'deep'],
)
def test_unreadable_json_is_named(content, message):
    with pytest.raises(InputError, match=f'labels.json.*{message}'):
        read(put('labels.json', content))


def test_an_oversized_file_is_refused_unread():
    with put('labels.json', '{').open('r+b') as file:
        file.truncate(5 << 30)
    with pytest.raises(InputError, match='over the limit'):
        read('labels.json')


def test_coco_images_are_found_in_the_usual_layout_or_under_a_given_root():
    file = put('coco/annotations/instances_val2017.json', samples.coco_document())
    for name in SCENE:
        picture(f'coco/train2017/{name}.jpg')
        picture(f'coco/val2017/{name}.jpg')
    assert read(file).paths == ['coco/val2017/a.jpg', 'coco/val2017/b.jpg']
    assert read(file, image_root='coco/train2017').paths[0] == 'coco/train2017/a.jpg'


def edited_voc(old, new):
    file = samples.voc('set') / 'Annotations/a.xml'
    put(file, file.read_text('utf-8').replace(old, new, 1))
    return 'set'


@pytest.mark.parametrize(
    ('old', 'new', 'x1'),
    [
        ('<annotation>', '<annotation xmlns="urn:labels">', 8),
        ('<name>car', '<part><name>wheel</name></part><name>\n car ', 8),
        ('<width>64', '<width>64.0', 8),
        ('<width>64', '<width>0', 8),
        ('<difficult>0', '<difficult>', 8),
        ('<difficult>0', '<difficult>False', 8),
        ('<xmin>9', '<xmin>9.9', 8.9),
        ('<xmin>9', '<xmin>9,5', 8.5),
        ('<xmin>9', '<xmin>0', 0),
    ],
)
def test_untidy_voc(old, new, x1):
    images = read(edited_voc(old, new))
    assert boxes_of(images)['a'] == [('car', x1, 10, 28, 30), SCENE['a'][1]]
    assert not images.kinds.any()


@pytest.mark.parametrize(
    ('old', 'new', 'message'),
    [
        (
            '<annotation>',
            '<!DOCTYPE a [<!ENTITY x "y"><!ENTITY z "&x;&x;">]><annotation>&z;',
            'entities are refused',
        ),
        ('<annotation>', '<?xml version="1.0" encoding="GB2312"?><annotation>', 'UTF-8'),
        ('<name>car', '<name>car & van', '&amp;'),
        ('<xmin>9', '<xmin>1,009', 'not a plain number'),
        ('<xmin>9</xmin>', '', '<xmin>'),
        ('<object>', '<object><name>car</name></object><object>', 'object 1 has no <bndbox>'),
    ],
)
def test_wrong_voc_names_the_xml_file(old, new, message):
    with pytest.raises(InputError, match=f'a.xml.*{message}'):
        read(edited_voc(old, new))


@pytest.mark.parametrize(
    'listing', ['a', '\ufeffa\r\n\r\n', 'a \n', 'a.jpg\n', 'a -1\n', 'JPEGImages\\A.JPG\n', 'a\na\n']
)
def test_id_lists(listing):
    images = read(samples.voc('set'), split=str(put('ids.txt', listing)))
    assert boxes_of(images) == {'a': SCENE['a']}
    assert any('twice' in note for note in images.notes) == (listing == 'a\na\n')


def test_an_id_without_a_file_is_an_error():
    with pytest.raises(InputError, match=r"ids.txt, line 2.*'c'"):
        read(samples.voc('set'), split=str(put('ids.txt', 'a\nc\n')))


def test_loose_voc_files_find_their_images():
    put('set/cam1/été.XML', samples.voc_xml(SCENE['a']))
    picture(first := unicodedata.normalize('NFD', 'set/cam1/été.PNG'))
    put('set/cam2/été.xml', samples.voc_xml(SCENE['b']))
    picture('set/cam2/été.jpg')
    picture('set/cam2/unlabelled.jpg')
    images = read('set')
    assert images.paths == [first, 'set/cam2/été.jpg']
    assert 'no XML file: 1' in images.notes[0]


def test_a_roles_default_split_is_used():
    root = samples.voc('voc')
    put('voc/ImageSets/Main/train.txt', 'a')
    put('voc/ImageSets/Main/val.txt', 'b')
    samples.yolo('yolo', {'a': SCENE['a']})
    for path in (root, samples.yolo('yolo', {'b': SCENE['b']}, 'val'), 'yolo'):
        assert [list(boxes_of(read(path, role=role))) for role in ('train', 'val', 'all')] == [
            ['a'],
            ['b'],
            ['a', 'b'],
        ]


def test_yolo_without_a_data_file_and_with_polygons():
    samples.yolo('set').unlink()
    with pytest.raises(InputError, match=r'classes\.txt'):
        read('set')
    put('set/labels/classes.txt', '\n'.join(samples.NAMES))
    put('set/labels/train/b.txt', f'2 {4 / 64} {6 / 48} {34 / 64} {9 / 48} {20 / 64} {26 / 48}')
    picture('set/images/train/empty.jpg')
    for path in ('set', 'set/images/train', 'set/labels'):
        images = read(path)
        assert boxes_of(images) == SCENE | {'empty': []}
        assert 'without a label file' in images.notes[0]


def test_yolo_names_stay_text_and_roboflow_paths_work():
    samples.yolo('set')
    file = put(
        'set/data.yaml', 'path: /elsewhere\ntrain: ../images/train\nnames:\n  2: 007\n  0: no\n  1: null\n'
    )
    assert read(file).classes == ('no', 'null', '007')


@pytest.mark.parametrize(
    ('row', 'message'),
    [
        ('3 .5 .5 .2 .2', 'class 3 has no name'),
        ('0 20 20 10 10', 'shares of the image'),
        ('0 .5 .5', 'expected'),
    ],
)
def test_wrong_yolo_names_the_line(row, message):
    file = samples.yolo('set')
    put('set/labels/train/b.txt', f'\n{row}\n')
    with pytest.raises(InputError, match=f'b.txt, line 2.*{message}'):
        read(file)


def test_ignored_objects_survive_conversion(cli):
    samples.kitti('kitti', {'a': [*SCENE['a'], ('DontCare', 0, 0, 9, 9)]})
    assert boxes_of(read('kitti'))['a'][-1] == (None, 0, 0, 9, 9)
    cli('convert', 'kitti', '--out', 'kitti.json')
    assert read('kitti.json').kinds.tolist() == [0, 0, Kind.CROWD, Kind.CROWD]
    cli('convert', edited_voc('<difficult>0', '<difficult>1'), '--out', 'voc.json')
    assert read('voc.json').kinds.tolist() == [Kind.DIFFICULT, 0, 0]


def test_convert_never_overwrites_its_input(cli):
    before = (file := samples.coco('set')).read_bytes()
    assert cli('convert', file, '--out', file)[0] == 1
    assert file.read_bytes() == before


@pytest.mark.parametrize(
    ('path', 'images', 'boxes'),
    [
        ('coco/annotations/test.json', 10, None),
        ('voc', 10, None),
        ('yolo', 10, None),
        ('kitti', 3, 6),
        ('bdd100k/unitest_val_bdd.json', 1, 34),
    ],
)
def test_real_samples_convert(path, images, boxes, shared, cli):
    path = shared / 'data/formats' / path
    counted = {
        'test.json': lambda: len(json.loads(path.read_text())['annotations']),
        'voc': lambda: sum(file.read_text().count('<object>') for file in path.rglob('*.xml')),
        'yolo': lambda: sum(len(file.read_text().split()) // 5 for file in path.rglob('*-*.txt')),
    }
    assert cli('convert', path, '--out', 'out.json')[0] == 0
    document = json.loads(Path('out.json').read_text())
    assert len(document['images']) == images
    assert sum(not a['iscrowd'] for a in document['annotations']) == (boxes or counted[path.name]())
