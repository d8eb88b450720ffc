"""Charts, drawn without a display. Each function writes one PNG file."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from mmda.analysis.curves import Curve
from mmda.analysis.summary import Summary
from mmda.files import PathLike, written_whole


@contextmanager
def _panels(
    path: PathLike, count: int, size: tuple[float, float], columns: int = 4, **shared: Any
) -> Iterator[list[Any]]:
    columns = min(count, columns)
    rows = -(-count // columns)
    with matplotlib.rc_context({'text.parse_math': False, 'font.size': 9}), warnings.catch_warnings():
        warnings.filterwarnings('ignore', 'Glyph')  # a class name in a script that the font lacks
        figure = Figure((size[0] * columns, size[1] * rows), dpi=130, layout='constrained')
        axes = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
        for unused in axes[count:]:
            unused.remove()
        yield axes[:count]
        with written_whole(path) as temporary:
            figure.savefig(temporary, format='png')


def comparison(path: PathLike, summary: Summary) -> None:
    """Each seed's score, with each method's mean and spread."""
    with _panels(path, 1, (6.5, 1.1 + 0.38 * len(summary.rows))) as (axis,):
        base = summary.rows[0]
        if base.mean is not None:
            axis.axvspan(base.mean - (base.spread or 0), base.mean + (base.spread or 0), color='0.9')
        for place, row in enumerate(summary.rows):
            if row.scores:
                axis.errorbar(
                    row.mean, place, xerr=row.spread, fmt='|', color='black', capsize=3, markersize=14
                )
                axis.plot(row.scores, [place] * len(row.scores), 'o', color='C0', alpha=0.6)
        names = [row.method + (f' ({row.failed} failed)' if row.failed else '') for row in summary.rows]
        axis.set_yticks(range(len(names)), names)
        axis.set(
            ylim=(len(names) - 0.5, -0.5),
            xlabel=f'{summary.measure}: each seed, and mean ± standard deviation (grey: source-only)',
        )


def features(
    path: PathLike, embedded: Mapping[str, np.ndarray], labels: np.ndarray, classes: Sequence[str]
) -> None:
    """A panel per title, of [N, 2] points coloured by their ``labels``."""
    present = np.unique(labels)
    colours = matplotlib.colormaps['tab10' if len(present) <= 10 else 'tab20']
    with _panels(path, len(embedded), (3.8, 3.8)) as axes:
        for axis, (title, points) in zip(axes, embedded.items(), strict=True):
            dots = [
                axis.scatter(*points[labels == label].T, 7, color=colours(n % 20))
                for n, label in enumerate(present)
            ]
            axis.set(title=title, xticks=[], yticks=[])
        axes[0].figure.legend(
            dots, [classes[label] for label in present], loc='outside lower center', ncols=5, markerscale=2
        )


def gains(path: PathLike, counts: Mapping[str, Mapping[str, int]], baseline: str) -> None:
    """Per run, the objects gained and lost against ``baseline``, and the change in false alarms."""
    kinds = {'gained': 'objects gained', 'lost': 'objects lost', 'more_false_alarms': 'more false alarms'}
    with _panels(path, 1, (max(5, max(1.3, 0.085 * max(map(len, counts))) * len(counts)), 3.6)) as (axis,):
        for shift, (key, label), colour in zip(
            (-0.27, 0, 0.27), kinds.items(), ('C2', 'C3', 'C7'), strict=True
        ):
            axis.bar_label(
                axis.bar(
                    np.arange(len(counts)) + shift,
                    [c[key] for c in counts.values()],
                    0.26,
                    color=colour,
                    label=label,
                )
            )
        axis.axhline(0, color='black', linewidth=0.6)
        axis.set_xticks(range(len(counts)), list(counts))
        axis.set(title=f'Against {baseline}, at score 0.5 and IoU 0.5', ymargin=0.12)
        axis.yaxis.set_major_locator(MaxNLocator(integer=True))
        axis.figure.legend(loc='outside lower center', ncols=3)


def losses(path: PathLike, curves: Mapping[str, tuple[Curve, Curve]]) -> None:
    """Per run, the detection loss in training and on validation images, by iteration."""
    with _panels(path, len(curves), (3.8, 3), sharey=True) as axes:
        for axis, (name, (training, validation)) in zip(axes, curves.items(), strict=True):
            axis.plot(list(training), list(training.values()), label='training')
            axis.plot(list(validation), list(validation.values()), 'o-', markersize=3, label='validation')
            axis.set(title=name, xlabel='iteration')
        axes[0].set(ylabel='detection loss', ylim=(0, None))
        axes[0].legend()


def entropy(
    path: PathLike,
    xi: float,
    image: np.ndarray,
    maps: Mapping[int, np.ndarray],
    xyxy: np.ndarray,
    is_open: np.ndarray,
) -> None:
    """Over ``image``: each stride's [H, W] map of entropy in bits, then boxes by the state of their gate."""
    height, width, _ = image.shape
    with _panels(path, len(maps) + 1, (4.2, 4.2 * min(height / width, 1.5) + 0.5), columns=3) as axes:
        for axis, (stride, cells) in zip(axes, maps.items(), strict=False):
            axis.imshow(image.mean(-1), cmap='gray', extent=(0, width, height, 0))
            extent = 0, cells.shape[1] * stride, cells.shape[0] * stride, 0
            heat = axis.imshow(cells, cmap='inferno', alpha=0.6, vmin=0, extent=extent)
            axis.figure.colorbar(heat, ax=axis, shrink=0.7)
            axis.set_title(f'Proposal entropy in bits, stride {stride}')
        axes[-1].imshow(image, extent=(0, width, height, 0))
        for (x1, y1, x2, y2), gate in zip(xyxy, is_open, strict=True):
            axes[-1].add_patch(
                Rectangle((x1, y1), x2 - x1, y2 - y1, fill=False, color='lime' if gate else 'red')
            )
        axes[-1].set_title(f'xi = {xi}: gate open (green) for {is_open.sum()} of {len(is_open)}')
        for axis in axes:
            axis.set(xlim=(0, width), ylim=(height, 0), xticks=[], yticks=[])


def discrepancy(path: PathLike, measure: str, curves: Mapping[str, Mapping[str, Curve]]) -> None:
    """Per run, the scores on the validation data and the classifiers' discrepancy there, by iteration."""
    styles = {
        measure: ('C0', 'both classifiers'),
        'classifier_1': ('C2:', 'first'),
        'classifier_2': ('C4:', 'second'),
    }
    highest = max(value for own in curves.values() for value in own['discrepancy'].values())
    with _panels(path, len(curves), (4.2, 3.2), sharey=True) as axes:
        for axis, (name, own) in zip(axes, curves.items(), strict=True):
            lines = [
                axis.plot(list(own[key]), list(own[key].values()), style, marker='.', label=label)[0]
                for key, (style, label) in styles.items()
            ]
            axis.set(title=name, xlabel='iteration', ylabel=f'{measure}, %')
            other = axis.twinx()
            lines += other.plot(*zip(*own['discrepancy'].items(), strict=True), 'C3.-', label='discrepancy')
            other.set(ylim=(0, 1.1 * highest or 1), ylabel='discrepancy')
        axes[0].figure.legend(handles=lines, loc='outside lower center', ncols=4)


def boundaries(
    path: PathLike,
    grid: np.ndarray,
    answers: Mapping[str, np.ndarray],
    source: np.ndarray,
    labels: np.ndarray,
    target: np.ndarray,
) -> None:
    """Per title, the two classifiers' [2, H, W] ``answers`` on a ``grid`` [H, W, 2], under [N, 2] points."""
    with _panels(path, len(answers), (3.8, 3.8)) as axes:
        for axis, (title, own) in zip(axes, answers.items(), strict=True):
            regions = np.where(own[0] == own[1], 2 * (own[0] % 2), 1)
            axis.contourf(
                *grid.transpose(2, 0, 1), regions, (-1, 0.5, 1.5, 3), colors=('#fdd', '0.25', '#dfd')
            )
            dots = [
                axis.scatter(*source[labels % 2 == n].T, 4, colour) for n, colour in enumerate(('C3', 'C2'))
            ]
            dots.append(axis.scatter(*target.T, 4, 'C0'))
            axis.set(title=title, xticks=[], yticks=[], aspect='equal')
        names = 'source, one class', 'source, the other', 'target', 'the classifiers disagree'
        handles = [*dots, Rectangle((0, 0), 1, 1, color='0.25')]
        axes[0].figure.legend(handles, names, loc='outside lower center', ncols=4, markerscale=3)
