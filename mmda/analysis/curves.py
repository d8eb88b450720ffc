"""A run's logged curves, each with a note on what is normal."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

Curve = dict[int, float]  # by iteration

_COLOURS = '#0969da', '#cf222e', '#1a7f37', '#8250df', '#9a6700', '#1b7c83', '#bf3989', '#57606a'
# The title of a chart, the pattern of its logged keys, and what is normal.
_LOGGED = (
    (
        'Losses on labels',
        r'(A\.)?(det|labels|labelled)\.loss.*',
        'They should level off low. Box losses often rise at first, as more objects get proposed.',
    ),
    (
        'Losses of the adaptation',
        r'(?!(\w\.)?(det|labels|labelled)\.).+\.loss.*',
        "A teacher's losses stay level or fall. A discriminator's settle between 0.2 and 0.7.",
    ),
    (
        'Discriminator accuracy',
        r'.+_acc_(source|target)',
        'Near 0.5, the domains look alike. If it stays at 1, the detector has not hidden the difference.',
    ),
    (
        'Pseudo-labels per image',
        r'.+\.pseudo_labels',
        'It should settle near the number of objects that you see in an image, not at 0 and not far above.',
    ),
    ('Discrepancy', r'.+\.discrepancy', "The two classifiers' disagreement on the target should fall."),
)


def read_log(folder: Path) -> dict[str, Curve]:
    """Every scalar that the run in ``folder`` has logged. A resumed run's later log wins."""
    curves: dict[str, Curve] = {}
    for log in sorted(folder.glob('*/vis_data/scalars.json')):
        for entry in (json.loads(line) for line in log.read_text().splitlines() if line.endswith('}')):
            for key, value in entry.items():
                curves.setdefault(key, {})[entry['step']] = value
    return {key: dict(sorted(curve.items())) for key, curve in curves.items()}


def summed(curves: Mapping[str, Curve], wanted: Callable[[str], bool]) -> Curve:
    """The sum of the curves whose keys are ``wanted``."""
    chosen = [curve for key, curve in curves.items() if wanted(key)]
    return {
        step: sum(curve.get(step, 0) for curve in chosen) for step in sorted({s for c in chosen for s in c})
    }


@dataclass(frozen=True)
class Chart:
    """Curves on shared axes, which include 0."""

    title: str
    curves: Mapping[str, Curve]
    normal: str

    @property
    def low(self) -> float:
        return min(0, *(min(curve.values()) for curve in self.curves.values()))

    @property
    def high(self) -> float:
        return max(0, *(max(curve.values()) for curve in self.curves.values())) or 1

    @property
    def end(self) -> int:
        return max(max(curve) for curve in self.curves.values())

    def lines(self, width: int, height: int) -> Iterator[tuple[str, str, str]]:
        """Each curve's name, colour and SVG points, in a box of that size."""
        across, high, down = width / self.end, self.high, height / (self.high - self.low)
        for (name, curve), colour in zip(self.curves.items(), cycle(_COLOURS), strict=False):
            yield (
                name,
                colour,
                ' '.join(f'{x * across:.1f},{(high - y) * down:.1f}' for x, y in curve.items()),
            )


def logged_charts(folder: Path) -> list[Chart]:
    """Those for which the run has logged more than one point."""
    curves = {key: curve for key, curve in read_log(folder).items() if len(curve) > 1}
    charts = (
        Chart(title, {k: c for k, c in curves.items() if re.fullmatch(keys, k)}, normal)
        for title, keys, normal in _LOGGED
    )
    return [chart for chart in charts if chart.curves]
