"""Classification and segmentation: their data, scores and commands."""

import bz2
import json
import shutil
import struct
from pathlib import Path

import cv2
import numpy as np
import pytest
import scipy.io
from labellers import narrow
from PIL import Image
from samples import put
from sklearn.metrics import accuracy_score, balanced_accuracy_score, jaccard_score
from tiny import same_weights

import mmda
from mmda.config import load_config, shipped_configs
from mmda.datasets.examples import ExampleBranch
from mmda.datasets.synthetic import write_pair
from mmda.errors import InputError
from mmda.readers.domains import Data
from mmda.readers.labelling import load_examples

RANDOM = np.random.default_rng(0)
BENCHMARKS = sorted(
    file.stem
    for file in (shipped_configs() / 'oracle').glob('*.py')
    if 'LabelOracle' in file.read_text() and 'preset' not in file.stem
)


def noise(*shape):
    return RANDOM.integers(256, size=shape, dtype=np.uint8)


def save(path, pixels, palette=False):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image = Image.fromarray(pixels)
    if palette:
        image.putpalette(noise(768).tolist())
    image.save(path)


def class_folders(folder, names=('cat', 'dog'), count=3, suffix='png'):
    for shade, name in enumerate(names):
        for number in range(count + shade):
            save(Path(folder, name, f'{number}.{suffix}'), noise(20, 24 + number, 3) // (1 + 3 * shade))
    return folder


def halves(left, right):
    return np.repeat(np.array([[left, right]] * 16, np.uint8), 12, 1)


@pytest.fixture(scope='module')
def root(tmp_path_factory):
    """Miniature copies, in the layouts that torchvision and the official archives have."""
    root = tmp_path_factory.mktemp('data')
    digits = np.arange(20, dtype=np.uint8) % 10
    for split in ('train', 't10k'):
        images = struct.pack('>4i', 2051, 20, 28, 28) + noise(20, 28, 28).tobytes()
        put(root / f'mnist/MNIST/raw/{split}-images-idx3-ubyte', images)
        put(
            root / f'mnist/MNIST/raw/{split}-labels-idx1-ubyte',
            struct.pack('>2i', 2049, 20) + digits.tobytes(),
        )
    for name in ('usps.bz2', 'usps.t.bz2'):
        rows = (
            f'{y + 1} ' + ' '.join(f'{i}:{v / 128 - 1}' for i, v in enumerate(noise(256))) for y in digits
        )
        put(root / 'usps' / name, bz2.compress('\n'.join(rows).encode()))
    (root / 'svhn').mkdir()
    scipy.io.savemat(root / 'svhn/train_32x32.mat', {'X': noise(32, 32, 3, 20), 'y': digits[:, None] + 1})
    class_folders(root / 'synsigns', '01')
    class_folders(root / 'gtsrb/gtsrb/GTSRB/Training', ('00000', '00001'), suffix='ppm')
    for number in range(2):
        save(root / f'gtsrb/gtsrb/GTSRB/Final_Test/Images/{number}.ppm', noise(30, 33, 3))
    put(root / 'gtsrb/gtsrb/GT-final_test.csv', 'Filename;ClassId\n0.ppm;0\n1.ppm;1\n')
    for split in ('train', 'validation'):
        class_folders(root / 'visda' / split, ('aeroplane', 'bicycle'))
    for split in ('train', 'val'):
        frame = f'{split}/ulm/ulm_000000_000019'
        save(root / f'cityscapes/leftImg8bit/{frame}_leftImg8bit.png', noise(16, 24, 3))
        save(root / f'cityscapes/gtFine/{frame}_gtFine_labelIds.png', halves(26, 31))
        save(root / f'cityscapes/gtFine/{frame}_gtFine_color.png', noise(16, 24, 3))
    save(root / 'gta5/images/00001.png', noise(16, 24, 3))
    save(root / 'gta5/labels/00001.png', halves(26, 4)[:-2], palette=True)
    save(root / 'RAND_CITYSCAPES/RGB/0000000.png', noise(16, 24, 3))
    (root / 'RAND_CITYSCAPES/GT/LABELS').mkdir(parents=True)
    blue_green_red = np.dstack([halves(0, 0), halves(77, 78), halves(8, 20)]).astype(np.uint16)
    cv2.imwrite(root / 'RAND_CITYSCAPES/GT/LABELS/0000000.png', blue_green_red)
    return root


@pytest.mark.parametrize('benchmark', BENCHMARKS)
def test_every_benchmark_trains_scores_and_predicts(benchmark, root, monkeypatch):
    monkeypatch.setattr('torchvision.datasets.SVHN._check_integrity', lambda self: True)  # a checksum
    options = narrow(config := f'mcd/{benchmark}') | {
        'train_cfg.max_iters': 1,
        'train_dataloader.batch_size': 2,
    }
    run = mmda.train(config, 'run', data_root=root, cfg_options=options)
    assert run.metrics['protocol'].startswith(benchmark)
    assert 0 <= run.metrics[run.metrics['measure']] <= 100
    assert mmda.test(run.config, run.model, 'test')['per_class'] == run.metrics['per_class']
    np.savez('points.npz', x_test=np.zeros((1, 2)))
    given = 'points.npz' if benchmark == 'two_moons' else root / 'gta5/images'
    assert len(json.loads(mmda.predict(run.model, given, 'out').read_text())['predictions']) == 1
    shutil.rmtree('run')

    configs = [load_config(f'{method}/{benchmark}').to_dict() for method in ('mcd', 'source_only', 'oracle')]
    methods = [[own['type'] for own in cfg['model'].pop('methods').values()] for cfg in configs]
    assert methods == [['LabelLoss', 'MCD'], ['LabelLoss'], ['LabelOracle']]
    assert configs[0] == configs[1] == configs[2]


def names_across(examples, flip=0):
    """The classes at the left and the right edge of the first mask."""
    labels = ExampleBranch(examples, 'any', 0, (12, 8), None, 1, flip).batch(0)[0].labels
    return [(*examples.classes, None)[label] for label in labels[0, 0, [0, -1]]]


def test_street_masks_get_cityscapes_classes(root):
    gta5, synthia = (
        load_examples(
            Data(**load_config(f'mcd/{name}_to_city', {'data.root': str(root)}).data), {'source', 'val'}
        )
        for name in ('gta5', 'synthia')
    )
    assert (len(gta5.classes), len(synthia.classes)) == (19, 16)
    assert [names_across(own) for own in gta5.sets.values()] == [['car', None], ['car', 'train']]
    assert [names_across(own) for own in synthia.sets.values()] == [['car', None], ['car', None]]
    assert names_across(gta5.sets['val'], flip=1) == ['train', 'car']


def source_of(task, path, **options):
    return load_examples(Data(task, str(path), **options), {'source'}).sets['source']


@pytest.mark.parametrize(
    ('mask', 'palette', 'listed', 'expected'),
    [
        (halves(0, 2), False, None, ['0', '2']),
        (halves(0, 2), True, '\ufeffsky\r\nroad\r\ncar\r\n\r\n', ['sky', 'car']),
        (halves(1, 255), False, 'sky\nroad\ncar', ['road', None]),
        (halves(0, 255), False, None, ['0', '1']),
        (halves(0, 255) > 0, False, 'slide\ncell', ['slide', 'cell']),
        (np.dstack([halves(1, 0)] * 3), False, None, ['1', '0']),
        (halves(0, 1).astype(np.uint16) * 300, False, None, ['0', '300']),
    ],
)
def test_masks_as_people_save_them(mask, palette, listed, expected):
    save('set/Images/a.JPG', noise(16, 24, 3))
    save('set/masks/a_mask.png', mask, palette)
    if listed:
        put('classes.txt', listed)
    assert names_across(source_of('segmentation', 'set')) == expected


@pytest.mark.parametrize(
    ('file', 'mask', 'message'),
    [
        ('a.png', noise(16, 24, 3), 'a mask in colours'),
        ('a.png', halves(0, 1)[:8], 'is 24x8, but its image is 24x16'),
        ('a.jpg', halves(0, 1), 'has no mask'),
        ('a.png', halves(0, 2), 'has the value 2'),
    ],
)
def test_masks_that_would_be_misread_are_refused(file, mask, message):
    save('set/images/a.jpg', noise(16, 24, 3))
    save(f'set/masks/{file}', mask)
    put('set/classes.txt', 'road\ncar')
    with pytest.raises(InputError, match=message):
        source_of('segmentation', 'set')


@pytest.mark.parametrize(
    ('arrays', 'message'),
    [
        ({'images': noise(4, 8, 8)}, 'no array x_train, only images'),
        ({'x_train': noise(4, 8, 8) / 255}, 'Save it as uint8'),
        ({'x_train': noise(4, 3, 8, 8)}, 'Save it as uint8'),
        ({'x_train': noise(4, 8, 8), 'y_train': np.eye(4)}, 'Save 4 class numbers'),
        ({'x_train': np.array([print], object)}, 'not a readable .npz'),
    ],
)
def test_arrays_that_would_be_misread_are_refused(arrays, message):
    np.savez('set.npz', **arrays)
    with pytest.raises(InputError, match=message):
        source_of('classification', 'set.npz')


def test_classes_are_matched_by_name():
    class_folders('source', ('cat', 'dog', 'owl'))
    class_folders('val', ('Dog', 'kitten'))
    with pytest.raises(InputError, match="the class 'kitten'"):
        load_examples(Data('classification', 'source', val='val'), {'source', 'val'})
    data = Data('classification', 'source', val='val', class_map={'kitten': 'cat', 'owl': None})
    source, val = load_examples(data, {'source', 'val'}).sets.values()
    assert (source.classes, len(source)) == (('cat', 'dog'), 7)
    found = zip(val.names, val.lookup(val.values), strict=True)
    assert {(Path(name).parent.name, label) for name, label in found} == {('Dog', 1), ('kitten', 0)}
    with pytest.raises(InputError, match='holds splits'):
        source_of('classification', class_folders('split', ('train', 'val')))


def test_missing_digits_say_how_to_get_them(cli):
    status, _, said = cli('train', 'mcd/mnist_to_usps')
    assert status == 1
    assert 'download=True' in said


def adapt(task, out, source, target, options=(), **arguments):
    options = narrow(f'mcd/preset_{task}_cpu') | dict(options)
    return mmda.adapt(
        source, target, out, task=task, preset='cpu', cfg_options=options, **{'iters': 4} | arguments
    )


@pytest.mark.parametrize('method', ['mcd', 'oracle'])
def test_the_targets_class_folders_reach_only_the_oracle(method):
    class_folders('source')
    shutil.copytree(class_folders('real'), 'swapped')
    for old, new in (('cat', 'owl'), ('dog', 'cat'), ('owl', 'dog')):
        Path('swapped', old).rename(Path('swapped', new))
    for target in ('real', 'swapped'):
        adapt('classification', f'{target}-run', 'source', target, method=method)
    assert same_weights('real-run', 'swapped-run') == (method != 'oracle')


def test_classification_scores_equal_scikit_learns():
    run = adapt('classification', 'run', *map(class_folders, 'st'), val=class_folders('v', count=9), iters=30)
    rows = json.loads(mmda.predict(run.model, 'v', 'out').read_text())['predictions']
    truth, found = [Path(row['name']).parent.name for row in rows], [row['class'] for row in rows]
    assert len(rows) == 19
    assert run.metrics['accuracy'] == pytest.approx(100 * accuracy_score(truth, found))
    assert run.metrics['class_mean'] == pytest.approx(100 * balanced_accuracy_score(truth, found))


def test_segmentation_ignores_the_targets_masks_and_scores_as_scikit_learn_does():
    write_pair(Path('pair'), (4, 3, 2), masks=True)
    run = adapt('segmentation', 'run', 'pair/source', 'pair/target', val='pair/val', iters=30)
    adapt('segmentation', 'absent', 'pair/source', 'pair/target/images', iters=30)
    assert same_weights('run', 'absent')
    mmda.predict(run.model, 'pair/val', 'out')
    truth, found = (
        np.ravel([Image.open(f'{folder}/masks/00{n}.png') for n in range(2)])
        for folder in ('pair/val', 'out')
    )
    expected = 100 * jaccard_score(truth, found, labels=np.unique(truth), average=None)
    assert list(run.metrics['per_class'].values()) == pytest.approx(expected)
    assert run.metrics['mIoU'] == pytest.approx(expected.mean())
    with pytest.raises(InputError, match='Choose another --out'):
        mmda.predict(run.model, 'pair/target', 'pair/val')


def test_a_logged_score_is_that_of_its_iteration():
    short, _ = (
        mmda.train(
            'mcd/two_moons', str(n), cfg_options={'train_cfg.max_iters': n, 'train_cfg.val_interval': 4}
        )
        for n in (12, 13)
    )
    entries = map(json.loads, next(Path('13').glob('*/vis_data/scalars.json')).read_text().splitlines())
    (logged,) = (entry for entry in entries if entry['step'] == 12)
    assert logged['discrepancy'] == pytest.approx(short.metrics['discrepancy'])


def test_compare_tables_the_tasks_own_measure(monkeypatch):
    def in_this_process(folders, jobs):
        for folder in folders:
            mmda.train(folder / 'config.py', folder)

    monkeypatch.setattr('mmda.apis.comparing.train_each', in_this_process)
    write_pair(Path('pair'), (2, 2, 2), masks=True)
    data = {name: f'pair/{name}' for name in ('source', 'target', 'val')}
    options = narrow('mcd/preset_segmentation_cpu')
    mmda.compare('out', task='segmentation', preset='cpu', seeds=[0], iters=2, cfg_options=options, **data)
    header, _, *rows = Path('out/results.md').read_text().splitlines()[:5]
    assert '| mIoU |' in header
    assert [row.split()[1] for row in rows] == ['source_only', 'mcd', 'oracle']
