"""Classes across data sets, validation images in training data, and the check command."""

import shutil
from pathlib import Path

import pytest
import samples
from PIL import Image
from samples import SCENE, boxes_of, picture, put

import mmda
from mmda.errors import InputError
from mmda.readers.domains import Data, load_domains

BOX = 5, 5, 30, 30


def with_classes(root, *names):
    return str(samples.voc(root, {root: [(name, *BOX) for name in names]}))


def loaded(**data):
    return load_domains(Data(**data), {'source', 'val'})


def test_classes_are_matched_by_name_whatever_their_order_case_or_spacing():
    scene = {'a': [(' Car', 8, 10, 28, 30), ('PERSON', 30, 5, 40, 35)], 'b': [('ve\u0301lo', 4, 6, 34, 26)]}
    val = samples.coco('val', scene, ['unused', 've\u0301lo', 'PERSON', ' Car'])
    domains = loaded(source=samples.coco('source'), val=val)
    assert domains.classes == tuple(samples.NAMES)
    assert boxes_of(domains.sets['val']) == SCENE


def test_a_near_miss_stops_with_the_option_that_mends_it():
    source, val = with_classes('s', 'car', 'motorcycle'), with_classes('v', 'car', 'motorbike')
    for data in (
        {'source': source, 'val': val},
        {'source': [source, val]},
        {'source': val, 'classes': ['motorcycle']},
    ):
        with pytest.raises(InputError, match='--class-map motorbike=motorcycle'):
            loaded(**data)
        assert 'motorbike' not in loaded(**data, class_map={'motorbike': 'motorcycle'}).classes
    assert len(loaded(source=[source, val], class_map={'motorbike': 'motorbike'}).classes) == 3


def test_classes_can_be_merged_and_dropped_across_formats():
    sources = [samples.coco('one'), with_classes('two', 'Car', 'truck', 'dog')]
    domains = loaded(source=sources, class_map={'truck': 'car', 'Vélo': None, 'dog': ''})
    assert domains.classes == ('car', 'person')
    assert domains.sets['source'].counts().tolist() == [3, 1]
    assert boxes_of(domains.sets['source'])['two'] == [('car', *BOX)] * 2
    with pytest.raises(InputError, match="Did you mean 'truck'"):
        loaded(source=sources, class_map={'truk': 'car'})


def test_a_suggested_option_is_quoted_for_the_shell():
    with pytest.raises(InputError, match=r"--class-map '\$\(x\) y='"):
        loaded(source=with_classes('s', 'car'), val=with_classes('v', '$(x) y'))


def test_validation_images_are_kept_out_of_training():
    source, val = samples.coco('source'), samples.voc('val', {'copy': SCENE['b']})
    shutil.copy('source/b.jpg', 'val/JPEGImages/copy.jpg')
    domains = loaded(source=source, val=val)
    assert list(boxes_of(domains.sets['source'])) == ['a']
    assert 'also in the validation data: 1' in domains.sets['source'].notes[0]
    assert 'score on training data' in loaded(source=source, val=source).caveats[0]


def test_check_reports_everything_and_fails_as_training_would(cli):
    source = samples.coco('source', SCENE | {'c': [('car', 50, 10, 80, 30)]})
    picture('day/1.png', (30, 40))
    picture('night/2.png', (30, 40))
    status, shown, _ = cli('check', source, 'day', 'night', '--out', 'out')
    assert status == 0
    rows = [' '.join(line.split()) for line in shown.splitlines()]
    assert {'car 2 2', 'person 1 1', 'vélo 1 1', 'target 40x30 no labels read'} <= set(rows)
    assert 'clipped to the image: 1' in shown
    assert Image.open('out/contact_sheet.jpg').width > 1000

    put('day/3.jpg', b'')
    Path('source/b.jpg').unlink()
    status, shown, _ = cli('check', source, 'day')
    assert status == 1
    assert 'Unusable images: 2' in shown
    assert '3.jpg' in shown


def test_class_names_cannot_steer_the_terminal(cli):
    name = '[bold]\x1b[2J'
    status, shown, _ = cli('check', samples.coco('set', {'a': [(name, *BOX)]}, [name]))
    assert status == 0
    assert r'[bold]\x1b[2J' in shown
    assert '\x1b' not in shown


def test_an_image_root_serves_label_files_but_never_replaces_a_folders_images():
    source = samples.coco('pictures').rename('labels.json')
    sets = mmda.check(source, samples.voc('target'), image_root='pictures').domains.sets
    assert [Path(images.paths[0]).parent.name for images in sets.values()] == ['pictures', 'JPEGImages']
