"""Start-up, settings, errors before training, the doctor and the benchmark tool."""

import json
import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
import samples
import torch
from detectors import build, make_view
from mmengine import MessageHub
from samples import picture, put
from tiny import FLAGS, TINY, adapt

import mmda
from mmda.apis.recipes import shipped_methods
from mmda.benchmark import data, deploying, digits, prediction, steps
from mmda.benchmark.stock import StockStep, stock_batch
from mmda.cli import benchmark, check_gpu
from mmda.config import load_config, set_length
from mmda.datasets.branch import Branch
from mmda.errors import InputError
from mmda.runner import watching


def in_new_process(*arguments, path=''):
    environment = os.environ | {'PYTHONPATH': str(Path(path).absolute())}
    return subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, env=environment
    )


def test_help_and_the_data_commands_work_without_torch():
    put('broken/torch.py', 'raise SystemExit("torch was imported")')
    for command in (['--help'], ['adapt', '--help'], ['check', samples.coco('set')]):
        assert in_new_process('-m', 'mmda', *command, path='broken').returncode == 0


def test_doctor_on_a_sound_install(cli):
    status, shown, _ = cli('doctor')
    assert status == 0
    assert all(word in shown for word in (torch.__version__.split('+')[0], 'device', 'precision', 'ops'))


@pytest.mark.parametrize(
    ('file', 'content', 'cause', 'repair'),
    [
        (
            'cv2.py',
            'raise ImportError("libGL.so.1: cannot open shared object file")',
            'libGL',
            'opencv-python-headless',
        ),
        (
            'torchvision.py',
            'raise RuntimeError("operator torchvision::nms does not exist")',
            'not built for torch',
            'torch==',
        ),
        (
            'mmcv_full-1.7.0.dist-info/METADATA',
            'Name: mmcv-full\nVersion: 1.7.0',
            'are mixed',
            'uninstall -y',
        ),
    ],
)
def test_doctor_names_cause_and_repair(file, content, cause, repair):
    put(Path('broken', file), content)
    result = in_new_process('-m', 'mmda', 'doctor', path='broken')
    assert result.returncode == 1
    problem, remedy = result.stdout.splitlines()[-2:]
    assert cause in problem
    assert repair in remedy
    assert 'Traceback' not in result.stderr


@pytest.mark.parametrize(
    ('arguments', 'message'),
    [
        (['--source', 'nowhere.json'], 'nowhere.json: no such file'),
        (['--source', 'empty'], 'no labels found'),
        (['--target', 'empty', '--method', 'source_only'], 'holds no images'),
        (['--target', 'bad'], 'cut.jpg: empty, cut short'),
        (['--val', 'other/labels.json'], "the class 'vélo'"),
        (['--method', 'oracle'], 'no labels found'),
        (['--method', 'uadn'], "Did you mean 'uadan'"),
        (['--metric', 'voc7'], "Did you mean 'voc07'"),
        (['--iters', '0'], 'max_iters'),
        (['--seed', '-1'], 'randomness.seed'),
        (['--out', 'other/a.jpg'], 'a.jpg'),
        (['--cfg-options', 'model.methods.teacher.weigt=1'], "Did you mean 'weight'"),
        (['--cfg-options', 'model.methods.techer.weight=1'], "Did you mean 'teacher'"),
        (['--cfg-options', 'train_cfg.max_iter=1'], "Did you mean 'max_iters'"),
        (['--cfg-options', 'data_root=x'], 'reaches nothing'),
        (['--cfg-options', 'param_scheduler.2.end=1'], 'reaches nothing'),
        (['--cfg-options', 'data.classes=car'], 'data.classes'),
        (['--cfg-options', 'train_dataloader.batch_size=0'], 'batch_size'),
        (['--cfg-options', 'optim_wrapper.type=AmpOptimWrapper'], 'model.precision'),
        (['--cfg-options', 'optim_wrapper.optimizer.lr=fast'], 'optim_wrapper'),
        (['--cfg-options', 'model.roi_head.bbox_head.num_classes=80'], 'the data has 2'),
        (['--cfg-options', 'model.train_cfg.rcnn.sampler.neg_pos_ub=3'], 'does not implement'),
        (['--cfg-options', 'load_from=gone.pth'], 'gone.pth'),
    ],
)
def test_bad_input_is_one_line_before_any_training(arguments, message, pair, cli):
    Path('empty').mkdir()
    put('bad/cut.jpg', picture('whole.jpg').read_bytes()[:700])
    samples.coco('other')
    given = '--source', pair / 'source.json', '--target', pair / 'target', '--out', 'run', '--iters', 1
    status, _, said = cli('adapt', *given, *FLAGS, *arguments)
    assert status == 1
    assert message in said.splitlines()[-1]
    assert 'Training' not in said
    assert not Path('run/config.py').exists()


def test_overrides_reach_arguments_that_the_config_does_not_mention():
    options = {
        'model.methods.uadan.xi': 0.25,
        'optim_wrapper.optimizer.nesterov': True,
        'data.source.1.split': 'trainval',
    }
    cfg = load_config('uadan/voc_to_clipart', options)
    assert (cfg.model.methods.uadan.xi, cfg.optim_wrapper.optimizer.nesterov) == (0.25, True)
    assert cfg.data.protocol == 'voc_to_clipart+source.1.split'
    with pytest.raises(InputError, match='reaches nothing'):  # a variable of the base file, already used
        load_config('uadan/voc_to_clipart', {'norm_cfg.requires_grad': True})


def test_a_shorter_run_keeps_the_shape_of_its_schedule():
    set_length(cfg := load_config('uadan/preset_c4'), 7000)
    assert (cfg.param_scheduler[0].end, cfg.param_scheduler[1].milestones) == (50, [5000])


def test_names_in_a_saved_config_stay_text(pair):
    name = 'it\'s "{{ fileDirname }}" {{$HOME:x}} \\n é'
    source = samples.coco(name, {'a': [(name, 5, 5, 40, 40)]}, [name])
    run = adapt(pair, 'run', source=source, class_map={name: name + '\n!'}, iters=1)
    data = load_config(run.config).data
    assert (data.source[0].path, data.class_map) == (str(source.absolute()), {name: name + '\n!'})


def test_predict_keeps_its_inputs_and_every_picture(pair):
    model = adapt(pair, 'run', iters=1).model
    for name in ('a.jpg', 'a.png', 'below/a.jpg'):
        picture(Path('photos/images', name))
    with pytest.raises(InputError, match='Choose another --out'):
        mmda.predict(model, 'photos/images', 'photos')
    found = json.loads(mmda.predict(model, 'photos/images', 'out').read_text())
    assert [image['file_name'] for image in found['images']] == ['a.jpg', 'a.png', 'below/a.jpg']
    assert len(list(Path('out/images').rglob('*.jpg'))) == 3


@pytest.mark.parametrize('form', ['c4', 'fpn'])
def test_the_benchmarks_stock_step_computes_our_losses(form):
    # With quotas above the number of candidates, both sides draw them all.
    quotas = {
        'model.train_cfg.rpn.sampler.num': 10**4,
        'model.train_cfg.rpn_proposal.max_per_img': 5,
        'model.train_cfg.rcnn.sampler.num': 40,
    }
    net = build(form, quotas | {'model.methods.uadan.type': 'UaDAN'})
    views = {'source': make_view([(96, 128)] * 2, [3, 1]), 'target': make_view([(96, 128)] * 2, None, seed=1)}
    stock = StockStep(net, {'optimizer': {'type': 'SGD', 'lr': 0.0}}, 'default')
    net.methods.eval()
    stock.method.eval()
    ours, theirs = net.losses(views, net.plan(0)[0]), stock(stock_batch(views))
    for key in filter(lambda key: 'loss' in key, ours):
        assert ours[key].item() == pytest.approx(theirs[key.rpartition('.')[2]], rel=1e-3), key


def test_the_benchmark_writes_a_row_per_case(monkeypatch, capsys):
    small = TINY | {'train_dataloader.batch_size': 1, 'data.scale': (192, 96)}
    for name in ('time_step', 'time_methods', 'time_from_files', 'time_start'):
        monkeypatch.setattr(steps, name, partial(getattr(steps, name), options=small))
    monkeypatch.setattr(
        digits, 'time_cycle', partial(digits.time_cycle, options={'train_dataloader.batch_size': 4})
    )
    monkeypatch.setattr(prediction, 'time_prediction', partial(prediction.time_prediction, options=small))
    for name in ('time_folder', 'time_calls'):
        monkeypatch.setattr(deploying, name, partial(getattr(deploying, name), options=small))
    monkeypatch.setattr(data, '_in_new_process', lambda function, *arguments: function(*arguments))
    cases = {
        'step': ('steps', 'time_step', 'uadan/preset_cpu', 1, False),
        'mixed': ('steps', 'time_step', 'uadan/preset_cpu', 1, True),
        'predict': ('prediction', 'time_prediction', 'source_only/preset_cpu', 1),
        'start': ('steps', 'time_start', 'uadan/preset_cpu'),
        'load': ('data', 'time_load', 20),
        'score': ('data', 'time_score', 20, True),
        'files': ('steps', 'time_from_files', 'uadan/preset_cpu'),
        'folder': ('deploying', 'time_folder', 'cpu', 1),
        'calls': ('deploying', 'time_calls', 'cpu'),
        'cycle': ('digits', 'time_cycle'),
        'methods': ('steps', 'time_methods', 'cpu'),
    }
    monkeypatch.setattr(benchmark, 'CASES', cases)
    assert benchmark.main(['--json', 'rows.json', '--repeats', '1']) == 0
    rows = json.loads(Path('rows.json').read_text())['rows']
    step, mixed, predict, start, load, score, files, drawn, undrawn = rows[:9]
    calls, (cycle, *methods) = rows[9:14], rows[14:]
    assert min(drawn['stock_default_ms'], undrawn['mmda_ms'], *(call['mmda_ms'] for call in calls)) > 0
    assert {'mmda_ms', 'stock_default_ms', 'stock_tuned_ms'} <= step.keys() & cycle.keys() & predict.keys()
    assert step['mmda_padding'] == 0 < mixed['mmda_padding'] < 0.5
    assert start['mmda_ms'] > 0
    assert {'mmda_ms', 'bare_ms'} <= files.keys()
    assert load['mmda_result'] == load['stock_default_result'] == 20
    assert score['mmda_result'] == pytest.approx(score['stock_default_result'], abs=0.06)
    assert [row['method'] for row in methods] == sorted(
        {*shipped_methods()} - {'source_only', 'oracle', 'strong_oracle'}
    )
    assert all(row['mmda_gflop'] >= row['source_only_gflop'] > 0 for row in methods)
    assert 'stock tuned' in capsys.readouterr().out


def test_check_gpu_says_when_there_is_none(monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, 'is_available', lambda: False)
    assert check_gpu.main([]) == 1
    assert 'no GPU' in capsys.readouterr().err


def test_a_slow_loader_is_reported_and_histories_stay_short(pair, cli, monkeypatch):
    batch = Branch.batch
    monkeypatch.setattr(Branch, 'batch', lambda *arguments: time.sleep(0.3) or batch(*arguments))
    monkeypatch.setattr('mmda.engine.hooks._UPKEEP_INTERVAL', 2)
    data = '--source', pair / 'source.json', '--target', pair / 'target', '--out', 'run', '--iters', 6
    assert (
        cli('adapt', *data, *FLAGS, 'log_processor.window_size=3')[2].count('loader is the bottleneck') == 1
    )
    assert len(MessageHub.get_current_instance().get_scalar('train/loss').data[0]) == 3


def test_looks_at_the_target_are_not_blamed_on_the_loader(pair, monkeypatch):
    looks, look_at = [], watching.look_at
    monkeypatch.setattr(watching, '_LEAST_INTERVAL', 2)
    monkeypatch.setattr(watching, 'look_at', lambda *arguments: looks.append(1) or look_at(*arguments))
    monkeypatch.setattr('mmengine.hooks.iter_timer_hook.time', SimpleNamespace(time=lambda: len(looks)))
    adapt(pair, 'run')
    logged = MessageHub.get_current_instance().log_scalars
    assert [logged[f'train/{key}'].data[0].sum() for key in ('time', 'data_time')] == [3, 0]
