"""A comparison as a table. In every format, names of methods and classes stay text."""

import csv
import io
import re

from mmda.analysis.summary import Row, Summary

_LATEX = {'\\': r'\textbackslash{}', '~': r'\textasciitilde{}', '^': r'\textasciicircum{}', '±': r'$\pm$'}
_LATEX |= {'<': r'\textless{}', '>': r'\textgreater{}', '|': r'\textbar{}', '[': '{[}', '*': '{*}'} | {
    c: f'\\{c}' for c in '&%$#_{}'
}


def _classes(summary: Summary) -> list[str]:
    return list(dict.fromkeys(name for row in summary.rows for name in row.per_class))


def _number(value: float | None, form: str) -> str:
    return '' if value is None else format(value, form)


def cells(summary: Summary) -> list[list[str]]:
    """The header and a line per method, as people read them. A single class gets no column of its own."""
    classes = _classes(summary) if len(_classes(summary)) > 1 else []

    def line(row: Row) -> list[str]:
        gain, closed = summary.gain(row), summary.gap_closed(row)
        mark = '' if summary.is_clear(row) else ' ~'
        return [
            row.method,
            f'{len(row.scores)}' + (f' ({row.failed} failed)' if row.failed else ''),
            (_number(row.mean, '.1f') or 'failed') + ('' if row.spread is None else f' ± {row.spread:.1f}'),
            '' if gain is None else f'{gain:+.1f}{mark}',
            '' if closed is None else f'{closed:.0f}%{mark}',
            *(_number(row.per_class.get(name), '.1f') for name in classes),
            _number(row.minutes, '.1f'),
            _number(row.gigabytes, '.1f'),
        ]

    return [
        ['method', 'seeds', summary.measure, 'gain', 'gap closed', *classes, 'minutes', 'GB'],
        *map(line, summary.rows),
    ]


def markdown(summary: Summary) -> str:
    def text(cell: str) -> str:
        return re.sub(r'([\\`*\[\]<>|&$]|(?<![^\W_])_|_(?![^\W_])|~(?=\S))', r'\\\1', ' '.join(cell.split()))

    header, *lines = (f'| {" | ".join(map(text, line))} |' for line in cells(summary))
    rule = '|---|' + '--:|' * (len(cells(summary)[0]) - 1)
    return '\n'.join([header, rule, *lines, '', text(summary.caption), ''])


def latex(summary: Summary) -> str:
    def text(cell: str) -> str:
        return ''.join(_LATEX.get(c, c) for c in ' '.join(cell.split()))

    header, *lines = (' & '.join(map(text, line)) + r' \\' for line in cells(summary))
    columns = 'l' + 'r' * (len(cells(summary)[0]) - 1)
    table = [
        rf'\begin{{tabular}}{{{columns}}}',
        r'\hline',
        header,
        r'\hline',
        *lines,
        r'\hline',
        r'\end{tabular}',
    ]
    return '\n'.join(
        [r'\begin{table}', r'\centering', *table, rf'\caption{{{text(summary.caption)}}}', r'\end{table}', '']
    )


def as_csv(summary: Summary) -> str:
    """One number per column."""
    classes, out = _classes(summary), io.StringIO()
    writer = csv.writer(out)
    fixed = (
        'method',
        'seeds',
        'failed',
        summary.measure,
        'spread',
        'gain',
        'within_spread',
        'gap_closed',
        'minutes',
        'GB',
    )
    writer.writerow([*fixed, *(f'{summary.measure} {name}' for name in classes)])
    for row in summary.rows:
        gain = summary.gain(row)
        numbers = (
            row.mean,
            row.spread,
            gain,
            None if gain is None else not summary.is_clear(row),
            summary.gap_closed(row),
        )
        rest = row.minutes, row.gigabytes, *map(row.per_class.get, classes)
        name = row.method if row.method[0].isalnum() else f"'{row.method}"  # or a spreadsheet may run it
        writer.writerow(
            [name, len(row.scores), row.failed, *(_number(value, '.5g') for value in (*numbers, *rest))]
        )
    return out.getvalue()
