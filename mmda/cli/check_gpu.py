"""``tools/check_gpu.py``: runs the GPU tests, a short training run and the benchmark on this card."""

import json
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmda.cli.main import reporting_errors
from mmda.errors import MmdaError
from mmda.files import write_json
from mmda.progress import say

_CHECKOUT = Path(__file__).parents[2]
_CASES = 'uadan_c4', 'uadan_fpn', 'files_c4', 'mcd_digits'


def _step(name: str, seconds: int, *command: object) -> dict[str, Any]:
    """Each in a process of its own, so that a fault on the card cannot spoil the next."""
    say(f'Running the {name}.')
    began = time.monotonic()
    try:
        passed = not subprocess.run(
            [sys.executable, *map(str, command)], cwd=_CHECKOUT, timeout=seconds
        ).returncode
    except subprocess.TimeoutExpired:
        passed = False
    return {'step': name, 'passed': passed, 'seconds': round(time.monotonic() - began)}


def _check(out: str) -> None:
    import torch

    if not torch.cuda.is_available():
        raise MmdaError('torch sees no GPU here. `mmda doctor` shows the install.')
    with tempfile.TemporaryDirectory() as folder:
        rows, demo = Path(folder, 'rows.json'), Path(folder, 'demo')
        cases = (word for case in _CASES for word in ('--case', case))
        steps = [
            _step('GPU tests', 180, '-m', 'pytest', '-q', '-n', 4, '-m', 'gpu'),
            _step('demo', 100, '-m', 'mmda', 'demo', '--out', demo),
            _step('benchmark', 200, 'tools/benchmark.py', *cases, '--json', rows),
        ]
        report = {
            'device': torch.cuda.get_device_name(),
            'torch': str(torch.__version__),
            'steps': steps,
            'demo_AP50': {
                f.parent.name: json.loads(f.read_bytes())['AP50'] for f in demo.glob('*/metrics.json')
            },
            **(json.loads(rows.read_bytes()) if rows.exists() else {}),
        }
    write_json(out, report)
    say(f'Saved {out}.')
    if failed := [step['step'] for step in steps if not step['passed']]:
        raise MmdaError(f'Failed or ran out of time on {report["device"]}: {", ".join(failed)}.')


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument(
        '--json', metavar='FILE', default='work_dirs/check_gpu.json', help='default: %(default)s'
    )
    out = parser.parse_args(argv).json
    return reporting_errors(lambda: _check(out))
