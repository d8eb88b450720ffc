"""Runs in processes that can be killed. They are forked from a server, so that each starts at once."""

import multiprocessing
import os
import signal
import sys
import time
from pathlib import Path

CONTEXT = multiprocessing.get_context('forkserver')
CONTEXT.set_forkserver_preload(['mmda.register', 'mmda.apis.training', 'mmda.cli.main'])


def _child(arguments, folder, cache, training, fault):
    import resource

    import torch

    from mmda.cli.main import main
    from mmda.engine.loop import AdaptLoop

    os.chdir(folder)
    os.setsid()
    os.environ['MMDA_CACHE'] = cache
    os.dup2(os.open('said.txt', os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    torch.set_num_threads(1)
    run_iter, write_bytes = AdaptLoop.run_iter, Path.write_bytes

    def announced(loop, batches):
        training.send(loop.iter)
        if fault == 'wait':
            time.sleep(0.05)
        run_iter(loop, batches)

    def killed_halfway(path, content):
        if '.pth' in path.name:
            write_bytes(path, content[: len(content) // 2])
            os.kill(os.getpid(), signal.SIGKILL)
        write_bytes(path, content)

    AdaptLoop.run_iter = announced
    if fault == 'in a save':
        Path.write_bytes = killed_halfway
    if fault == 'full disk':
        resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))
    sys.exit(main(arguments))


class Job:
    """An ``mmda`` command in a process group of its own. What it says goes to ``said.txt``."""

    def __init__(self, *arguments, fault=None):
        self._iterations, sender = CONTEXT.Pipe(duplex=False)
        given = list(map(str, arguments)), os.getcwd(), os.environ['MMDA_CACHE'], sender, fault
        self.process = CONTEXT.Process(target=_child, args=given)
        self.process.start()
        sender.close()

    def next_iteration(self):
        """Wait until one begins. Returns its number, or None if the job has ended."""
        try:
            return self._iterations.recv()
        except EOFError:
            return None

    def send(self, number):
        """To the whole group, as a terminal or a scheduler does."""
        if self.process.is_alive():
            os.killpg(self.process.pid, number)

    def status(self):
        while self.next_iteration() is not None:
            pass
        self.process.join(120)
        return self.process.exitcode
