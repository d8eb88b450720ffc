"""Real gloo ranks on the loopback interface, and the options that go with large batches."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from samples import put
from tiny import adapt, same_weights

import mmda
from mmda.engine.checkpoints import list_checkpoints
from mmda.weights import read_weights

TOOLS = Path(__file__).parents[1] / 'tools'
# Writes each rank's process number when training starts, and its state at the end.
WITNESS = """
import os, torch
from mmdet.registry import MODELS
from mmda.models.method import Method

@MODELS.register_module()
class Witness(Method):
    tasks = 'detection', 'classification'
    domains = ()

    def loss(self, step):
        return {}

    def update(self, net, done, total):
        with open(f'pid{os.environ["RANK"]}', 'w') as file:
            file.write(str(os.getpid()))
        if done == total:
            torch.save(net.state_dict(), f'rank{os.environ["RANK"]}.pth')
"""


@pytest.fixture(autouse=True)
def _on_one_thread_of_the_cpu(monkeypatch):
    with socket.socket() as probe:
        probe.bind(('127.0.0.1', 0))
        port = probe.getsockname()[1]
    settings = {'CUDA_VISIBLE_DEVICES': '', 'OMP_NUM_THREADS': 1, 'GLOO_SOCKET_IFNAME': 'lo', 'PORT': port}
    for name, value in (settings | {'PYTHON': sys.executable}).items():
        monkeypatch.setenv(name, str(value))
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def watched(config):
    put('witness.py', WITNESS)
    lines = f'_base_ = {str(Path(config).absolute())!r}', "plugins = ['witness.py']"
    return put('watched.py', '\n'.join([*lines, "model = dict(methods=dict(witness=dict(type='Witness')))"]))


def ranks_agree():
    first, second = (torch.load(f'rank{rank}.pth') for rank in range(2))
    return all(value.equal(second[key]) for key, value in first.items())


def test_two_ranks_equal_one_with_accumulation_and_score_an_odd_number_of_images(pair):
    document = json.loads((pair / 'source.json').read_text())
    document['annotations'] = [a for a in document['annotations'] if a['image_id'] < 3]  # most have no boxes
    source, document = put('sparse.json', document), json.loads((pair / 'val.json').read_text())
    document['annotations'] = [a for a in document['annotations'] if a['image_id'] < 4]
    val = put('three.json', document | {'images': document['images'][:3]})
    given = {'source': source, 'val': val, 'image_root': pair, 'iters': 12, 'auto_scale_lr': True}
    options = {'model.test_cfg.rcnn.score_thr': 0.0}
    two = adapt(pair, 'two', options, gpus=2, **given)
    one = adapt(pair, 'one', options | {'optim_wrapper.accumulative_counts': 2}, **given)
    assert same_weights('one', 'two')
    assert one.metrics == two.metrics
    assert read_weights('two/iter_12.pth')['optimizer']['param_groups'][0]['initial_lr'] == 2 * 3e-4

    subprocess.run([TOOLS / 'dist_test.sh', two.config, two.model, '2', '--work-dir', 'test'], check=True)
    alone, *together = (Path(folder, 'predictions.json').read_text() for folder in ('one', 'two', 'test'))
    assert together == [alone] * 2
    assert {a['image_id'] for a in json.loads(alone)['annotations']} == {1, 2, 3}


def test_two_nodes_end_with_equal_batch_norm(monkeypatch):
    from labellers import narrow
    from test_labelling import class_folders

    options = narrow('mcd/preset_classification_cpu')
    data = *map(class_folders, 'st'), 'one'
    run = mmda.adapt(*data, task='classification', preset='cpu', iters=5, cfg_options=options)
    command = TOOLS / 'dist_train.sh', watched(run.config), '1', '--work-dir', 'two'
    nodes = [subprocess.Popen(command, env=os.environ | {'NNODES': '2', 'NODE_RANK': rank}) for rank in '01']
    assert [node.wait(200) for node in nodes] == [0, 0]
    assert ranks_agree()
    assert not same_weights('one', 'two')


def test_a_job_that_loses_a_rank_or_is_stopped_carries_on_with_resume(pair):
    options = {'model.methods.psa.start': 0, 'model.methods.psa.threshold': 0.0}
    config = watched(adapt(pair, 'one', options, method='cfa', iters=1).config)
    longer = '--cfg-options', 'train_cfg.max_iters=40', 'default_hooks.checkpoint.interval=7'
    command = TOOLS / 'dist_train.sh', config, '2', '--work-dir', 'run', '--resume', *longer
    for number in (signal.SIGKILL, signal.SIGTERM):
        before, job = list_checkpoints('run'), subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        while list_checkpoints('run') == before or not (second := Path('pid1').read_text()):
            assert job.poll() is None
            time.sleep(0.01)
        os.kill(int(second), number)
        said = job.communicate(timeout=100)[1]
        assert job.returncode
        assert (f'Stopped after iteration {list_checkpoints("run")[0].stem[5:]}.' in said) == (number == 15)
    subprocess.run(command, check=True)
    assert ranks_agree()
    assert torch.load('rank1.pth')['methods.psa.seen'].any()


def test_the_slurm_script_passes_mmdetections_arguments(monkeypatch):
    put('bin/srun', '#!/bin/sh\nprintf "%s\\n" "$@"').chmod(0o755)
    monkeypatch.setenv('PATH', str(Path('bin').absolute()), os.pathsep)
    monkeypatch.setenv('GPUS', '16')
    command = TOOLS / 'slurm_train.sh', 'long', 'my job', 'a config.py', 'out', '--resume'
    words = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
    assert words[:8] == ['--partition', 'long', '--job-name', 'my job', '--gres', 'gpu:8', '--ntasks', '16']
    assert words[-6:] == ['a config.py', '--work-dir', 'out', '--launcher', 'slurm', '--resume']


def test_scalars_reach_tensorboard(pair):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    adapt(pair, 'run', {'train_cfg.val_interval': 3}, val=pair / 'val.json', log_to=['tensorboard'])
    (file,) = Path('run').glob('*/vis_data/events.*')
    assert {'loss', 'uadan.gate_open', 'AP50'} <= set(EventAccumulator(str(file)).Reload().Tags()['scalars'])
