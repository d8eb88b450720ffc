"""Runs under signals, full disks and rivals. ``make faults`` is the long form."""

import os
import random
import signal
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from faults import Job
from tiny import FLAGS, adapt, same_weights

from mmda.engine.checkpoints import list_checkpoints
from mmda.engine.updater import Updater
from mmda.errors import MmdaError
from mmda.weights import read_weights

KILLS = int(os.environ.get('MMDA_KILLS', 4))  # per case
EVERY_OTHER = 'default_hooks.checkpoint.interval=2', 'default_hooks.checkpoint.max_keep_ckpts=1'


def detection(pair, iters, *options, method='uadan'):
    data = '--source', pair / 'source.json', '--target', pair / 'target', '--val', pair / 'val.json'
    return 'adapt', *data, '--method', method, '--iters', iters, *FLAGS, *options


def digits(iters, *options):
    for name in ('mnist', 'usps'):
        images, labels = np.random.default_rng(len(name)).integers(256, size=(30, 9, 9)), np.arange(30) % 3
        images = images.astype(np.uint8)
        np.savez(name, x_train=images[:20], y_train=labels[:20], x_test=images[20:], y_test=labels[20:])
    small = f'train_cfg.max_iters={iters}', 'train_dataloader.batch_size=8', 'model.precision=fp32'
    return 'train', 'mcd/mnist_to_usps', '--data-root', '.', '--cfg-options', *small, *options


@pytest.mark.parametrize('case', ['uadan', 'cfa with workers and no seed', 'digits in two parts'])
def test_a_run_killed_at_random_ends_with_the_same_bits(case, pair):
    iters, chance = 12 * KILLS + 20, random.Random(case)
    if case == 'uadan':
        command = *detection(pair, iters, *EVERY_OTHER, 'model.methods.uadan.ramp=1'), '--out', 'broken'
    elif case.startswith('cfa'):
        early = 'model.methods.psa.start=3', 'model.methods.psa.threshold=0'
        options = *EVERY_OTHER, *early, 'train_dataloader.num_workers=2', 'randomness.seed=None'
        command = *detection(pair, iters, *options, method='cfa'), '--out', 'broken'
    else:
        command = *digits(iters, *EVERY_OTHER, 'optim_wrapper.accumulative_counts=2'), '--work-dir', 'broken'
    killed, reached = Counter(), 0
    for number in range(KILLS):
        fault = ('SIGKILL', 'in a save', 'SIGTERM', 'SIGKILL', 'SIGINT')[number % 5]
        job = Job(*command, '--resume', fault=fault)
        assert job.next_iteration() == reached
        if fault != 'in a save':
            began = time.monotonic()
            steps = chance.randint(1, 5)
            for _ in range(steps):
                job.next_iteration()
            time.sleep(chance.random() * (time.monotonic() - began) / steps)
            job.send(getattr(signal, fault))
        assert job.status() == {'SIGTERM': 143, 'SIGINT': 130}.get(fault, -9)
        killed[fault] += 1
        saved = [read_weights(file)['meta']['iter'] for file in list_checkpoints('broken')]
        assert max(saved, default=0) >= reached + (fault in ('SIGTERM', 'SIGINT'))
        reached = max(saved, default=0)
    assert Job(*command, '--resume').status() == 0
    assert Job('train', 'broken/config.py', '--work-dir', 'unbroken').status() == 0
    assert same_weights('broken', 'unbroken')
    assert not list(Path('broken').glob('.*.part'))
    print(f'\n{case}: {dict(killed)} up to iteration {reached} of {iters}; the weights are equal')


def test_ctrl_c_saves_and_a_live_run_keeps_its_folder(pair, cli):
    command = *detection(pair, 5000), '--out', 'run', '--resume'
    job = Job(*command, fault='wait')
    job.next_iteration()
    status, _, said = cli(*command)
    assert (status, 'Another run is using run' in said) == (1, True)
    job.send(signal.SIGINT)
    assert job.status() == 130
    (saved,) = list_checkpoints('run')
    assert f'Stopped after iteration {saved.stem[5:]}.' in Path('said.txt').read_text()


def test_a_full_disk_is_named_and_costs_no_checkpoint(pair):
    command = *detection(pair, 500, *EVERY_OTHER), '--out', 'run', '--resume'
    job = Job(*command, fault='wait')
    job.next_iteration()
    job.send(signal.SIGTERM)
    assert job.status() == 143
    before = {file: file.read_bytes() for file in list_checkpoints('run')}
    assert Job(*command, fault='full disk').status() == 1
    said = Path('said.txt').read_text()
    assert '.pth could not be written' in said
    assert 'Traceback' not in said
    assert {file: file.read_bytes() for file in list_checkpoints('run')} == before != {}


def test_a_slow_run_saves_by_the_clock(pair):
    adapt(pair, 'run', {'default_hooks.checkpoint.minutes': 0}, iters=3)
    assert [file.name for file in list_checkpoints('run')] == ['iter_3.pth', 'iter_2.pth']


def test_resume_leaves_a_finished_run_alone_even_without_its_checkpoints(pair):
    first = adapt(pair, 'run', val=pair / 'val.json')
    list_checkpoints('run')[0].unlink()
    before = {file: file.stat().st_mtime_ns for file in Path('run').rglob('*')}
    assert adapt(pair, 'run', val=pair / 'val.json', resume=True) == first
    with pytest.raises(MmdaError, match='was 0 and is now 1'):
        adapt(pair, 'run', val=pair / 'val.json', resume=True, seed=1)
    assert {file: file.stat().st_mtime_ns for file in Path('run').rglob('*')} == before


def test_resume_wins_over_initial_weights_and_reads_no_skipped_image(pair, monkeypatch):
    from mmda.datasets.branch import Branch

    options = {
        'load_from': str(adapt(pair, 'start').model),
        'default_hooks.checkpoint.interval': 4,
        'watch.looks': 0,
    }
    for folder in ('unbroken', 'broken'):
        adapt(pair, folder, options | {'train_dataloader.num_workers': 2})
    for name in ('model.safetensors', 'iter_6.pth'):
        Path('broken', name).unlink()
    read, batch = set(), Branch.batch
    monkeypatch.setattr(Branch, 'batch', lambda self, number: read.add(number) or batch(self, number))
    adapt(pair, 'broken', options | {'train_dataloader.num_workers': 2}, resume=True)
    assert read == {4, 5}
    assert same_weights('broken', 'unbroken')


@pytest.mark.parametrize(
    ('size', 'advice'), [(6, r'batch_size=3 optim_wrapper\.accumulative_counts=2'), (1, r'data\.scale=67,44')]
)
def test_running_out_of_gpu_memory_names_smaller_settings(size, advice, pair, monkeypatch):
    def full(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(Updater, '__call__', full)
    with pytest.raises(MmdaError, match=advice):
        adapt(pair, 'run', {'train_dataloader.batch_size': size})
