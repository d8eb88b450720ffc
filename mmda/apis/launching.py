"""Training in other processes: one run on several devices, or several runs side by side."""

import logging
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from queue import SimpleQueue

import torch

from mmda.config import RunConfig
from mmda.errors import InputError, MmdaError
from mmda.files import write_text
from mmda.progress import say, track
from mmda.signals import leave, on_stop


def train_on_several(cfg: RunConfig, processes: int) -> None:
    """Run ``cfg`` under torchrun: a process per GPU, or without GPUs that many on the CPU."""
    from torch.distributed import run
    from torch.distributed.elastic.multiprocessing import SignalException
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

    if 0 < torch.cuda.device_count() < processes:
        raise InputError(f'--gpus is {processes}, but this machine has {torch.cuda.device_count()}.')
    launcher = '--standalone', '--local-addr', '127.0.0.1', '--nproc-per-node', str(processes)
    logging.getLogger('torch.distributed.elastic').setLevel(
        logging.CRITICAL
    )  # each process speaks for itself
    with tempfile.TemporaryDirectory() as folder, on_stop():  # which also puts back the launcher's handlers
        write_text(config := Path(folder, 'config.py'), cfg.pretty_text)
        try:
            run.run(run.parse_args([*launcher, '-m', 'mmda', 'train', str(config), '--launcher', 'pytorch']))
        except SignalException as stop:
            leave(stop.sigval)
        except ChildFailedError:
            raise MmdaError(
                'A process of this run has failed. --resume continues from the last checkpoint.'
            ) from None


def train_each(folders: Sequence[Path], jobs: int | None) -> None:
    """Run each folder's config in a process of its own, so that a crash costs one run alone."""
    visible = os.environ.get('CUDA_VISIBLE_DEVICES')
    gpus = (visible.split(',') if visible else list(map(str, range(64))))[: torch.cuda.device_count()]
    jobs = jobs or len(gpus) or 1
    free: SimpleQueue[dict[str, str]] = SimpleQueue()
    for slot in range(jobs):
        threads = {'OMP_NUM_THREADS': str(max(1, torch.get_num_threads() // jobs))}
        free.put(threads | ({'CUDA_VISIBLE_DEVICES': gpus[slot % len(gpus)]} if gpus else {}))
    started: list[subprocess.Popen[bytes]] = []

    def train(folder: Path) -> None:
        slot, output = free.get(), folder / 'output.txt'
        command = 'train', str(folder / 'config.py'), '--work-dir', str(folder), '--resume'
        try:
            with output.open('wb') as file:
                process = subprocess.Popen(
                    (sys.executable, '-m', 'mmda', *command), stdout=file, stderr=file, env=os.environ | slot
                )
            started.append(process)
            status = process.wait()
        finally:
            free.put(slot)
        if status:
            last = output.read_text(errors='replace').strip().rpartition('\n')[2]
            say(f'Ended with status {status}, see {output}: {last}')

    pool = ThreadPoolExecutor(jobs)
    try:
        with on_stop():
            for done in track(as_completed([pool.submit(train, f) for f in folders]), 'Runs', len(folders)):
                done.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for process in started:
            process.terminate()  # one that still runs saves a checkpoint first
        pool.shutdown()
