"""``tools/benchmark.py``: times mmda beside stock MMDetection. Run it on an idle machine."""

import tempfile
from argparse import ArgumentParser
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from inspect import signature
from pathlib import Path
from typing import Any

from mmda.cli.main import reporting_errors
from mmda.cli.printing import table
from mmda.files import write_json
from mmda.progress import say

# The module and function of each case, and its arguments.
CASES = {
    'uadan_c4': ('steps', 'time_step', 'uadan/preset_c4', 1, False),
    'uadan_fpn': ('steps', 'time_step', 'uadan/preset_fpn', 1, False),
    'batch4_c4': ('steps', 'time_step', 'uadan/preset_c4', 4, False),
    'sizes_c4': ('steps', 'time_step', 'uadan/preset_c4', 1, True),
    'predict_c4': ('prediction', 'time_prediction', 'source_only/preset_c4', 1),
    'predict_fpn': ('prediction', 'time_prediction', 'source_only/preset_fpn', 1),
    'predict8_c4': ('prediction', 'time_prediction', 'source_only/preset_c4', 8),
    'predict8_fpn': ('prediction', 'time_prediction', 'source_only/preset_fpn', 8),
    'folder_cpu': ('deploying', 'time_folder', 'cpu', 50),
    'folder_fpn': ('deploying', 'time_folder', 'fpn', 4),
    'calls_cpu': ('deploying', 'time_calls', 'cpu'),
    'calls_fpn': ('deploying', 'time_calls', 'fpn'),
    'start_c4': ('steps', 'time_start', 'uadan/preset_c4'),
    'files_c4': ('steps', 'time_from_files', 'uadan/preset_c4'),
    'methods_c4': ('steps', 'time_methods', 'c4'),
    'methods_fpn': ('steps', 'time_methods', 'fpn'),
    'mcd_digits': ('digits', 'time_cycle'),
    'load_10k': ('data', 'time_load', 10_000),
    'load_100k': ('data', 'time_load', 100_000),
    'loader_100k': ('data', 'loader_memory', 100_000),
    'score_5k': ('data', 'time_score', 5_000, True),
    'score_10k': ('data', 'time_score', 10_000, False),
    'score_100k': ('data', 'time_score', 100_000, False),
}
_GPU_SIZED = 'batch4_c4', 'predict8_c4'  # on a CPU, only when asked for: stock needs over 10 GB and minutes
_STOCK = ('stock_default', 'stock_tuned')
_HEADER = (
    'case',
    'mmda, ms',
    'stock defaults, ms',
    'stock tuned, ms',
    'without the loader, ms',
    'source-only, ms',
    'source-only, GFLOP',
    'MB, mmda / stock',
    'share of the matrix rate',
)


def _cells(row: dict[str, Any]) -> list[str]:
    def time(side: str) -> str:
        low, high = row.get(f'{side}_range_ms', (0, 0))
        return f'{row[f"{side}_ms"]:.1f}' + (f' ({low:.0f}-{high:.0f})' if low < high else '')

    stock = [
        f'{time(side)}  {row[f"{side}_ms"] / row["mmda_ms"]:.1f}x' if row[f'{side}_ms'] else ''
        for side in _STOCK
    ]
    memory = ' / '.join(f'{row[key]:.0f}' for key in ('mmda_mb', 'stock_default_mb') if key in row)
    growth = f' ({row["mmda_growth_mb"]:+.0f})' if 'mmda_growth_mb' in row else ''
    share = f'{row["mmda_matrix_share"]:.0%}' if 'mmda_matrix_share' in row else ''
    control = [
        f'{row[f"mmda_{unit}"] / base:.2f}x of {base:.0f}' if (base := row.get(f'{side}_{unit}')) else ''
        for side, unit in (('bare', 'ms'), ('source_only', 'ms'), ('source_only', 'gflop'))
    ]
    return [f'{row["case"]} {row.get("method", "")}', time('mmda'), *stock, *control, memory + growth, share]


def _run(cases: Sequence[str] | None, repeats: int, json: str | None, compiled: bool) -> None:
    import torch

    rows = []
    for case in cases or [case for case in CASES if torch.cuda.is_available() or case not in _GPU_SIZED]:
        say(f'Case {case}')
        module, function, *arguments = CASES[case]
        timing = getattr(import_module(f'mmda.benchmark.{module}'), str(function))
        if compiled and 'compiled' in signature(timing).parameters:
            timing = partial(timing, compiled=True)
        with tempfile.TemporaryDirectory() as folder:
            blank = {'case': case} | {f'{side}_ms': None for side in ('mmda', *_STOCK)}
            rows += [blank | row for row in timing(*arguments, Path(folder), repeats)]
        if json:
            write_json(json, {'rows': rows})
    lines = [_HEADER, *map(_cells, rows)]
    header, *body = zip(*(column for column in zip(*lines, strict=True) if any(column[1:])), strict=True)
    table(header, body)


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument('--case', action='append', choices=CASES, help='may be repeated (default: all)')
    parser.add_argument(
        '--repeats', type=int, choices=range(1, 100), metavar='N', default=3, help='timings per side'
    )
    parser.add_argument('--json', metavar='FILE', help='also write the rows here')
    parser.add_argument(
        '--compile', action='store_true', help='also try torch.compile on the stock side (slow)'
    )
    arguments = parser.parse_args(argv)
    return reporting_errors(
        lambda: _run(arguments.case, arguments.repeats, arguments.json, arguments.compile)
    )
