"""Whole runs, through the functions and scripts that users call."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import mmdet
import pytest
import torch
from detectors import METHODS, build, lively, make_views, with_method
from mmengine.optim import build_optim_wrapper
from samples import put
from tiny import FLAGS, adapt, same_weights

import mmda
from mmda.engine.checkpoints import list_checkpoints
from mmda.engine.optimiser import build_fused
from mmda.engine.updater import Updater
from mmda.errors import DivergedError, InputError
from mmda.models.detector import DAFasterRCNN
from mmda.structures import Batch, Phase
from mmda.weights import read_weights

TOOLS = Path(__file__).parents[1] / 'tools'


def scrambled_target(pair):
    shutil.copytree(pair, 'copy')
    document = json.loads((pair / 'target.json').read_text())
    document['images'].reverse()
    document['annotations'] = [
        a | {'bbox': [1, 2, 60, 70], 'category_id': 1} for a in document['annotations'][::4]
    ]
    return put('copy/target.json', document)


@pytest.mark.parametrize('name', METHODS)
def test_target_labels_reach_only_the_oracle(name, pair, monkeypatch):
    monkeypatch.setattr('mmda.apis.training.report', lambda folder: None)  # the next test has each method's
    adapt(pair, 'real', lively(name), method='source_only', target=pair / 'target.json')
    adapt(pair, 'scrambled', lively(name), method='source_only', target=scrambled_target(pair))
    assert same_weights('real', 'scrambled') == (name != 'Oracle')
    if name.startswith('UaDAN'):
        adapt(pair, 'absent', lively(name), method='source_only', target=pair / 'target')
        assert same_weights('real', 'absent')


@pytest.mark.parametrize('name', METHODS)
def test_a_saved_model_predicts_what_was_scored(name, pair):
    options = lively(name) | {'model.test_cfg.rcnn.score_thr': 0.0}
    run = adapt(
        pair, 'run', options, method='source_only', target=pair / 'target.json', val=pair / 'val.json'
    )
    scored, predicted = (
        json.loads(file.read_text())['annotations']
        for file in (Path('run/predictions.json'), mmda.predict(run.model, pair / 'val', 'out'))
    )
    assert scored == predicted != []
    extra = [key for key in read_weights(run.model)['state_dict'] if key.startswith('methods.')]
    assert bool(extra) == (name in ('SWDA', 'CRDA'))  # any other model is a plain Faster R-CNN
    assert mmda.test(run.config, run.model, 'test')['AP50'] == run.metrics['AP50']
    if extra:
        with pytest.raises(InputError, match='predicts with the method'):
            mmda.test(run.config, run.model, 'test', cfg_options={'model.methods.tested': None})


def test_validation_never_steers_training_but_the_seed_and_the_method_do(pair):
    adapt(pair, 'plain')
    for folder, val in (
        ('long', None),
        ('long-scored', pair / 'val.json'),
    ):  # long enough to log a validation loss
        adapt(pair, folder, method='swda', val=val, iters=52)
    assert same_weights('long', 'long-scored')
    adapt(
        pair,
        'scored',
        {'train_cfg.val_interval': 2, 'train_dataloader.num_workers': 2},
        val=pair / 'val.json',
    )
    adapt(pair, 'seed', seed=1)
    adapt(pair, 'method', method='source_only')
    assert [same_weights('plain', other) for other in ('scored', 'seed', 'method')] == [True, False, False]


def test_adapt_then_the_scripts_then_predict_and_score_all_agree(pair, cli):
    data = '--source', pair / 'source.json', '--target', pair / 'target', '--val', pair / 'val.json'
    status, shown, said = cli(
        'adapt', *data, '--iters', 100, '--out', 'run', *FLAGS, 'optim_wrapper.optimizer.lr=0.01'
    )
    assert status == 0
    assert len((shown + said).splitlines()) < 24
    metrics = json.loads(Path('run/metrics.json').read_text())
    assert metrics['protocol'] == 'coco'
    assert metrics['AP50'] == pytest.approx(sum(metrics['per_class'].values()) / 2)
    assert metrics['AP50'] > 0
    log = next(Path('run').glob('*/*.log')).read_text()
    assert all(f'teacher.{key}:' in log for key in ('loss_cls', 'pseudo_labels', 'threshold', 'trust'))

    subprocess.run([sys.executable, TOOLS / 'train.py', 'run/config.py', '--work-dir', 'again'], check=True)
    assert same_weights('run', 'again')
    subprocess.run(
        [sys.executable, TOOLS / 'test.py', 'run/config.py', 'run/iter_100.pth', '--work-dir', 'test'],
        check=True,
    )
    assert json.loads(Path('test/metrics.json').read_text()).items() <= metrics.items()
    assert mmda.test('run/config.py', 'run/model.safetensors', 'test') == metrics

    for number, images in enumerate((pair / 'val', pair / 'val.json')):
        assert cli('predict', 'run/model.safetensors', images, '--out', number)[0] == 0
        assert len(list(Path(f'{number}/images').glob('*.jpg'))) == 4
    for file in ('0/predictions.json', '1/predictions.json', 'run/predictions.json'):
        assert mmda.score(file, pair / 'val.json')['per_class'] == pytest.approx(metrics['per_class'])


def test_prototypes_start_late_and_survive_a_resume(pair, monkeypatch):
    options = {'default_hooks.checkpoint.interval': 2, 'model.methods.psa.threshold': 0.0}
    adapt(pair, 'unbroken', options, method='cfa', iters=10)
    seen = [
        read_weights(file)['state_dict']['methods.psa.seen'].any() for file in list_checkpoints('unbroken')
    ]
    assert seen == [True, True]
    for iteration in (7, 9):
        break_at(monkeypatch, iteration)
        with pytest.raises(KeyboardInterrupt):
            adapt(pair, 'broken', options, method='cfa', iters=10, resume=True)
        newest = read_weights(list_checkpoints('broken')[0])
        assert newest['state_dict']['methods.psa.seen'].any() == (iteration == 9)
    adapt(pair, 'broken', options, method='cfa', iters=10, resume=True)
    assert same_weights('unbroken', 'broken')


def break_at(monkeypatch, iteration):
    update = DAFasterRCNN.update

    def breaking(self, done, total):
        if done == iteration:
            monkeypatch.setattr(DAFasterRCNN, 'update', update)
            raise KeyboardInterrupt
        update(self, done, total)

    monkeypatch.setattr(DAFasterRCNN, 'update', breaking)


@pytest.mark.parametrize(
    'optimiser', [{}, {'optim_wrapper.optimizer': {'type': 'SGD', 'lr': 0.01, 'momentum': 0.9}}]
)
def test_a_resumed_run_ends_with_the_same_bits(optimiser, pair, monkeypatch):
    options = {'default_hooks.checkpoint.interval': 2, 'model.methods.uadan.ramp': 1.0, **optimiser}
    adapt(pair, 'unbroken', options, iters=9)
    break_at(monkeypatch, 8)
    with pytest.raises(KeyboardInterrupt):
        adapt(pair, 'broken', options, iters=9, resume=True)
    Path('broken').rename('moved')
    assert [file.name for file in list_checkpoints('moved')] == ['iter_6.pth', 'iter_4.pth']
    put('moved/iter_6.pth', Path('moved/iter_6.pth').read_bytes()[:999])
    with pytest.raises(InputError, match='already holds a run'):
        adapt(pair, 'moved', options, iters=9)
    with pytest.raises(InputError, match=r'randomness\.seed was 0 and is now 1'):
        adapt(pair, 'moved', options, iters=9, seed=1, resume=True)
    for _ in range(2):  # the second time there is nothing left to do
        adapt(pair, 'moved', options, iters=9, resume=True)
        assert same_weights('unbroken', 'moved')


def test_a_diverging_run_stops_and_saves_nothing_broken(pair):
    options = {'optim_wrapper.optimizer': {'type': 'SGD', 'lr': 1e12}, 'default_hooks.checkpoint.interval': 1}
    with pytest.raises(DivergedError, match=r'iteration \d+: .*not finite, on .*\.png'):
        adapt(pair, 'run', options, iters=30)
    assert not Path('run/model.safetensors').exists()
    assert all(
        value.isfinite().all() for value in read_weights(list_checkpoints('run')[0])['state_dict'].values()
    )


STOCK_OPTIMISERS = [
    {
        'optimizer': {'type': 'SGD', 'lr': 0.01, 'momentum': 0.9, 'weight_decay': 0.1},
        'paramwise_cfg': {'bias_lr_mult': 2.0, 'bias_decay_mult': 0.0},
        'clip_grad': {'max_norm': 0.5},
    },
    {'optimizer': {'type': 'AdamW', 'lr': 1e-4, 'eps': 1e-3}},
]


@pytest.mark.parametrize('cfg', STOCK_OPTIMISERS)
def test_updates_equal_mmengines(cfg):
    ours, stock, start = (build('small', with_method('UaDAN')) for _ in range(3))
    updater, wrapper = Updater(ours, build_fused(ours, cfg)), build_optim_wrapper(stock, cfg)
    assert len(updater.optim_wrapper.optimizer.param_groups) <= 3  # weights, biases and norms
    for iteration in range(2):
        views = make_views(ours, seed=iteration)
        updater([Batch(views, [], iteration)], iteration)
        torch.manual_seed(iteration)
        wrapper.update_params(stock.losses(views, stock.plan(0)[0])['loss'])
    for a, b, before in zip(ours.parameters(), stock.parameters(), start.parameters(), strict=True):
        assert (a - b).norm() <= 0.01 * (b - before).norm()


def test_a_phase_leaves_other_parameters_alone_and_a_bad_step_changes_none(monkeypatch):
    net = build('small')
    updater = Updater(net, build_fused(net, STOCK_OPTIMISERS[0]))

    def changed_by_step(views):
        before = {name: p.clone() for name, p in net.named_parameters()}
        updater([Batch(views, [])], 0)
        return {name.partition('.')[0] for name, p in net.named_parameters() if not p.equal(before[name])}

    assert changed_by_step(make_views(net)) == {'backbone', 'neck', 'rpn_head', 'roi_head'}
    monkeypatch.setattr(net, 'plan', lambda _: (Phase('head', ('det',), ('roi_head',)),))
    assert changed_by_step(make_views(net)) == {'roi_head'}
    broken = make_views(net)['source']
    assert not changed_by_step({'source': broken._replace(images=broken.images * torch.nan)})
    assert not changed_by_step(make_views(net))


def test_the_demo_learns_from_the_hubs_weights(cli):
    try:
        read_weights('hf://timm/resnet18.tv_in1k')
    except InputError:
        pytest.skip('the Hugging Face hub cannot be reached')
    status, shown, said = cli('demo', '--iters', 80, '--out', 'demo')
    assert status == 0
    assert 'synthetic' in said
    assert 'uadan_teacher' in shown
    assert Path('demo/before_after.jpg').exists()
    clear = mmda.test(
        'demo/source_only/config.py',
        'demo/source_only/model.safetensors',
        cfg_options={'data.val': 'demo/data/source.json'},
    )
    assert clear['AP50'] > 50


def test_mmdetections_own_train_script_runs_our_configs(pair):
    adapt(pair, 'ours')
    script = Path(mmdet.__file__).parent / '.mim/tools/train.py'
    subprocess.run(
        [sys.executable, '-m', 'mmda.compat', script, 'ours/config.py', '--work-dir', 'stock'], check=True
    )
    assert same_weights('ours', 'stock')
