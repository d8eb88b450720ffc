"""``tools/benchmark.py``: times mmda beside stock MMDetection. Run it on an idle machine."""

import tempfile
from argparse import ArgumentParser
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from mmda.cli.main import reporting_errors
from mmda.cli.printing import table
from mmda.files import write_json
from mmda.progress import say

# The module and function of each case, and its arguments.
CASES = {
    'uadan_c4': ('steps', 'time_step', 'uadan/preset_c4'),
    'uadan_fpn': ('steps', 'time_step', 'uadan/preset_fpn'),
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
    control = [
        f'{row[f"mmda_{unit}"] / base:.2f}x of {base:.0f}' if (base := row.get(f'{side}_{unit}')) else ''
        for side, unit in (('bare', 'ms'), ('source_only', 'ms'), ('source_only', 'gflop'))
    ]
    return [f'{row["case"]} {row.get("method", "")}', time('mmda'), *stock, *control, memory + growth]


def _run(cases: Sequence[str], repeats: int, json: str | None) -> None:
    rows = []
    for case in cases:
        say(f'Case {case}')
        module, function, *arguments = CASES[case]
        timing = getattr(import_module(f'mmda.benchmark.{module}'), str(function))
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
    arguments = parser.parse_args(argv)
    return reporting_errors(lambda: _run(arguments.case or list(CASES), arguments.repeats, arguments.json))
