import os
from pathlib import Path

import pytest

if 'PYTEST_XDIST_WORKER' in os.environ:
    os.environ.setdefault('OMP_NUM_THREADS', '1')


def pytest_runtest_setup(item):
    if item.get_closest_marker('gpu'):
        import torch

        if not torch.cuda.is_available():
            pytest.skip('needs a GPU')


@pytest.fixture(autouse=True)
def _own_folders(tmp_path, monkeypatch):
    monkeypatch.setenv('MMDA_CACHE', str(tmp_path / '.cache'))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope='session')
def shared():
    """Real samples that may not be redistributed, kept beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / 'shared'
    if not (folder / 'data').is_dir():
        pytest.skip('the real samples are not here')
    return folder


@pytest.fixture(scope='session')
def pair(tmp_path_factory):
    """A folder with a tiny synthetic source.json, target.json, val.json and their images."""
    from mmda.datasets.synthetic import write_pair

    folder = tmp_path_factory.mktemp('pair')
    write_pair(folder, (8, 6, 4))
    return folder


@pytest.fixture
def cli(capsys):
    """Runs a command in this process. Returns its exit status, standard output and standard error."""
    from mmda.cli.main import main

    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run
