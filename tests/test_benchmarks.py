"""The four benchmarks, on miniature trees in the official layouts."""

import json
import shutil
from functools import cache
from pathlib import Path

import pytest
import samples
import torch
import torchvision
from detectors import METHODS, PARTS
from samples import boxes_of, put, read

import mmda
from mmda.config import load_config, shipped_configs
from mmda.readers import masks
from mmda.readers.domains import Data, load, load_domains
from mmda.readers.spec import Spec
from mmda.records import Kind

DETECTION = 'sim10k_', 'city_', 'voc_'
EVERY = sorted(
    f'{f.parent.name}/{f.stem}' for f in shipped_configs().glob('[!_]*/*.py') if f.stem.startswith(DETECTION)
)
# The other methods' configs join the same bases, and test_methods.py has each on both forms of detector.
CONFIGS = [c for c in EVERY if c.startswith('uadan/') or c.endswith('/voc_to_clipart')]


@pytest.fixture(scope='module')
def root(tmp_path_factory):
    return samples.official_trees(tmp_path_factory.mktemp('data'))


@pytest.fixture(scope='module')
def resnet50(tmp_path_factory):
    file = tmp_path_factory.mktemp('weights') / 'resnet50.pth'
    torch.save(torchvision.models.resnet50(zero_init_residual=True).state_dict(), file)
    return str(file)


@pytest.mark.parametrize('config', CONFIGS)
def test_every_config_trains_scores_and_predicts(config, root, resnet50):
    before = sorted(root.rglob('*'))
    options = {
        'model.backbone.init_cfg.checkpoint': resnet50,
        'model.train_cfg.rcnn.sampler.num': 4,
        'model.train_cfg.rpn_proposal.max_per_img': 4,
        'model.test_cfg.rpn.max_per_img': 4,
        'model.test_cfg.rcnn.score_thr': 0.0,
        'train_cfg.max_iters': 2,
        'train_dataloader.num_workers': 0,
        'watch.looks': 0,
        'data.scale': (192, 144) if config.startswith(('swda', 'crda')) else (96, 64),
    }
    run = mmda.train(config, 'run', data_root=root, cfg_options=options)
    benchmark = Path(config).name.removesuffix('_fpn').removesuffix('_caffe')
    assert run.metrics['protocol'] == f'{benchmark}+scale/{"voc07" if "clipart" in config else "coco"}'
    assert 'not the official' in run.metrics['caveats'][0]
    assert ('Oracle' in run.metrics['methods']) == ('oracle' in config)
    found = json.loads(mmda.predict(run.model, root / 'clipart/JPEGImages/0.jpg', 'out').read_text())
    assert [category['name'] for category in found['categories']] == load_config(config).data.classes
    assert found['annotations']
    assert sorted(root.rglob('*')) == before  # so the data may be read-only
    shutil.rmtree('run')


@cache
def source_only(benchmark):
    return load_config(f'source_only/{benchmark}')


@pytest.mark.parametrize('config', EVERY)
def test_a_methods_config_changes_only_the_method(config):
    cfg, control = (
        load_config(config).to_dict(),
        source_only(Path(config).name.removesuffix('_caffe')).to_dict(),
    )
    assert {method['type'] for method in cfg['model'].pop('methods').values()} <= {*METHODS, *PARTS}
    del control['model']['methods']
    if config.startswith(('swda', 'crda')):
        cfg['model']['backbone']['frozen_stages'] = 1
    assert (cfg == control) != config.endswith('_caffe')


def domains_of(benchmark, root, **options):
    data = load_config(f'uadan/{benchmark}', {'data.root': str(root), **options}).data
    return load_domains(Data(**data), {'source', 'val'}, {'target'}).sets


def test_sim10k_keeps_only_cars_on_both_sides(root):
    sets = domains_of('sim10k_to_city', root)
    assert boxes_of(sets['source']) == {'1': [('car', 5, 5, 45, 35)], '2': []}
    assert sets['val'].counts().tolist() == [2]
    assert all('/train/' in path for path in sets['target'].paths)
    assert all('/val/' in path for path in sets['val'].paths)


def test_the_foggy_protocol_takes_one_of_three_fog_levels(root):
    assert [path[-8:] for path in domains_of('city_to_foggy', root)['target'].paths] == ['0.02.png'] * 2
    assert domains_of('city_to_foggy', root, **{'data.val.fog': 'all'})['val'].counts().sum() == 9


def test_clipart_is_cut_four_to_one_or_by_the_authors_lists(root):
    sets = domains_of('voc_to_clipart', root)
    assert [len(images) for images in sets.values()] == [2, 8, 2]
    assert not set(sets['target'].paths) & set(sets['val'].paths)
    listed = domains_of('voc_to_clipart', root, **{'data.val.split': str(put('theirs.txt', '3\n4\n5\n'))})
    assert list(boxes_of(listed['val'])) == ['3', '4', '5']


def test_cityscapes_boxes_groups_and_cache(monkeypatch):
    images = read(samples.cityscapes('city'), split='val')
    cars = [('car', 2, 4, 30, 24), ('car', 20, 14, 50, 40)]
    assert list(boxes_of(images).values()) == [[('car', 0, 40, 18, 48), ('person', 52, 5, 64, 35), *cars], []]
    assert images.kinds.tolist() == [Kind.CROWD, 0, 0, 0]
    assert not read('city', split='val', groups='drop').kinds.any()

    decoded, decode = [], masks.decode
    monkeypatch.setattr(
        masks, 'decode', lambda path, flags: decoded.append(Path(path).name) or decode(path, flags)
    )
    samples.mask(
        changed := Path('city/gtFine/val/ulm/ulm_000001_000019_gtFine_instanceIds.png'), [(33005, 1, 2, 3, 4)]
    )
    assert list(boxes_of(read('city', split='val')).values())[1] == [('bicycle', 1, 2, 3, 4)]
    assert decoded == [changed.name]


def test_a_cache_that_cannot_be_written_is_no_error(monkeypatch):
    monkeypatch.setenv('MMDA_CACHE', str(put('a-file', '')))
    assert len(read(samples.cityscapes('city'))) == 4


@pytest.mark.parametrize(
    ('version', 'layout'),
    [
        ('v1.2', ()),
        ('v1.2', ('config_v1.2.json', 'v1.2/instances')),
        ('v2.0', ('config_v2.0.json', 'v2.0/instances')),
    ],
)
def test_vistas_layouts(version, layout):
    images = read(samples.vistas('vistas', version, *layout), split='val')
    expected = [
        ('person', 0, 0, 9, 20),
        ('car', 10, 0, 40, 20),
        ('rider', 45, 0, 55, 20),
        ('train', 0, 25, 20, 45),
        ('train', 25, 25, 45, 45),
    ]
    assert boxes_of(images.keep_boxes(images.kinds == Kind.PLAIN)) == {'key': expected}
    assert (images.kinds == Kind.CROWD).sum() == (version == 'v2.0')
    assert version in images.title


def test_real_cityscapes_cars_equal_an_independent_conversion(shared):
    folder = shared / 'data/formats/cityscapes'
    reference = json.loads((folder / 'reference_coco.json').read_text())
    names = {image['id']: Path(image['file_name']).stem for image in reference['images']}
    theirs = {(names[a['image_id']], *a['bbox']) for a in reference['annotations']}
    images = load(Spec(str(folder), split='train'), need_pixels=False)
    scene = boxes_of(images.keep_boxes(images.kinds == Kind.PLAIN))
    ours = {
        (frame, x1, y1, x2 - x1, y2 - y1)
        for frame in scene
        for name, x1, y1, x2, y2 in scene[frame]
        if name == 'car'
    }
    assert len(theirs) == 86
    assert theirs < ours
    assert {box[1:] for box in ours - theirs} == {(1060, 399, 9, 13), (682, 378, 19, 37)}  # which it omits


@pytest.mark.parametrize(
    ('benchmark', 'removed', 'archive'),
    [
        ('sim10k_to_city', 'sim10k', 'repro_10k_images.tgz'),
        ('sim10k_to_city', 'sim10k/VOC2012/Annotations', 'repro_10k_annotations.tgz'),
        ('sim10k_to_city', 'cityscapes/gtFine', 'gtFine_trainvaltest.zip'),
        ('city_to_foggy', 'cityscapes/leftImg8bit_foggy', 'leftImg8bit_trainvaltest_foggy.zip'),
        ('voc_to_clipart', 'VOCdevkit/VOC2012', 'VOCtrainval_11-May-2012.tar'),
        ('voc_to_clipart', 'clipart', 'clipart.zip'),
        ('city_to_vistas', 'vistas/validation/instances', 'Mapillary'),
    ],
)
def test_missing_data_says_what_to_get(benchmark, removed, archive, root, cli):
    shutil.copytree(root, 'data')
    shutil.rmtree(Path('data', removed))
    status, _, said = cli('train', f'uadan/{benchmark}')
    assert status == 1
    assert archive in said
    assert f'\n  {removed.split("/")[0]}/' in said
    assert not Path('work_dirs').exists()
