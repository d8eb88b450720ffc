"""Rewrites the generated parts of the manual: the reference from the code, and the scores from results.csv.

A part lies between ``<!-- generated: NAME -->`` and ``<!-- end -->``.
"""

import csv
import inspect
import re
from argparse import SUPPRESS, ArgumentParser
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import mean

import mmda.register  # noqa: F401
from mmda import apis
from mmda.analysis.summary import Row, Summary
from mmda.cli.parser import build_parser
from mmda.models.method import registered_methods

DOCS = Path(__file__).parents[1] / 'docs'


def _table(header: Sequence[str], rows: Iterable[Sequence[str]], align: str = '---') -> str:
    lines = header, ['---', *[align] * (len(header) - 1)], *rows
    return '\n'.join(f'| {" | ".join(line)} |' for line in lines)


def commands() -> str:
    def options(parser: ArgumentParser) -> Iterable[Sequence[str]]:
        for action in parser._actions[1:]:
            if action.help != SUPPRESS:
                yield f'`{next(iter(action.option_strings), action.metavar)}`', action.help or ''

    parsers = build_parser()._subparsers._group_actions[0].choices  # type: ignore[union-attr]
    return '\n\n'.join(
        f'### mmda {name}\n\n{parser.description[0].upper()}{parser.description[1:]}.'
        + (f'\n\n{_table(("Argument", "Meaning"), options(parser))}' if parser._actions[1:] else '')
        for name, parser in parsers.items()  # type: ignore[union-attr]
    )


def _described(name: str, thing: type) -> str:
    parameters = [p.replace(annotation=p.empty) for p in inspect.signature(thing).parameters.values()]
    parameters = [p for p in parameters if p.name not in ('args', 'kwargs')]
    text = (inspect.getdoc(thing) or '').replace('``', '`')
    summary, _, arguments = re.sub(':[a-z]+:`', '`', text).partition('\n\nArgs:\n')
    listed = re.sub(r'^    (\S+):', r'- `\1`:', arguments, flags=re.M).replace('\n        ', ' ')
    return f'### {name}\n\n`{name}({", ".join(map(str, parameters))})`\n\n{summary}\n\n{listed}'.rstrip()


def functions() -> str:
    return '\n\n'.join(_described(f'mmda.{name}', getattr(apis, name)) for name in apis.__all__)


def methods() -> str:
    own = {name: cls for name, cls in registered_methods().items() if cls.__module__.startswith('mmda.')}
    return '\n\n'.join(_described(name, cls) for name, cls in sorted(own.items()))


def scores(columns: str, rows: str) -> str:
    """A row per method, with its gain over the first. A column is a data set, or ``data/measure``."""
    found = defaultdict(list)
    with (DOCS / 'results.csv').open() as file:
        for line in csv.DictReader(file):
            data, measure = line['data'], line['measure'].partition(' ')[2]
            found[f'{data}/{measure}' if measure else data, line['method']].append(float(line['score']))
    sets, (control, *_) = columns.split(','), rows.split(',')

    def cell(data: str, method: str) -> str:
        summary = Summary(
            [Row(name, found[data, name], 0, {}, None, None) for name in dict.fromkeys((control, method))], ''
        )
        if (row := summary.rows[-1]).mean is None:
            return ''
        gain = summary.gain(row)
        text = f'{row.mean:.1f}' + ('' if row.spread is None else f' ± {row.spread:.1f}')
        text += '' if gain is None else f' ({gain:+.1f}{"" if summary.is_clear(row) else " ~"})'
        return text + (f', n={len(row.scores)}' if len(row.scores) != 3 else '')

    def overall(method: str) -> list[str]:
        each = [found[data, method] for data in sets]
        return [f'{mean(map(mean, each)):.1f}' if all(each) else ''] * (sets == ['blood', 'carla', 'inria'])

    body = [
        [f'`{method}`', *(cell(data, method) for data in sets), *overall(method)]
        for method in rows.split(',')
    ]
    return _table(['Method', *sets, 'Mean'][: len(body[0])], body, '--:')


def refreshed(text: str) -> str:
    """``text`` with its generated parts up to date."""

    def part(match: re.Match[str]) -> str:
        name, *arguments = match[1].split()
        return f'<!-- generated: {match[1]} -->\n\n{globals()[name](*arguments)}\n\n<!-- end -->'

    return re.sub(r'<!-- generated: (.+?) -->.*?<!-- end -->', part, text, flags=re.S)


if __name__ == '__main__':
    for page in DOCS.rglob('*.md'):
        page.write_text(refreshed(page.read_text()))
