"""Each method's scores over its seeds, set against source-only and the oracle."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, stdev
from typing import Any


@dataclass(frozen=True)
class Row:
    """One method. Scores are in percent, and averaged over the seeds that finished."""

    method: str
    scores: list[float]  # per finished seed
    failed: int  # seeds that did not finish
    per_class: dict[str, float]
    minutes: float | None  # of training
    gigabytes: float | None  # peak memory

    @property
    def mean(self) -> float | None:
        return mean(self.scores) if self.scores else None

    @property
    def spread(self) -> float | None:
        """The standard deviation over seeds."""
        return stdev(self.scores) if len(self.scores) > 1 else None


@dataclass(frozen=True)
class Summary:
    """The rows of a comparison, with source-only first."""

    rows: list[Row]
    caption: str
    measure: str = 'AP50'  # what the scores are

    def gain(self, row: Row) -> float | None:
        """Points over source-only."""
        base = self.rows[0]
        return None if row is base or row.mean is None or base.mean is None else row.mean - base.mean

    def is_clear(self, row: Row) -> bool:
        """Whether the gain or loss exceeds the two spreads together. One seed shows nothing."""
        gain, own, base = self.gain(row), row.spread, self.rows[0].spread
        return gain is not None and own is not None and base is not None and abs(gain) > own + base

    def gap_closed(self, row: Row) -> float | None:
        """The gain in percent of the oracle's, if the oracle is clearly ahead."""
        oracle = next((other for other in self.rows if other.method == 'oracle'), None)
        gain, gap = self.gain(row), self.gain(oracle) if oracle and self.is_clear(oracle) else None
        return (
            100 * gain / gap
            if gain is not None and gap is not None and gap > 0 and row is not oracle
            else None
        )


def _finished(folders: Sequence[Path]) -> list[dict[str, Any]]:
    done = [folder for folder in folders if (folder / 'metrics.json').exists()]
    return [
        json.loads((f / 'metrics.json').read_bytes()) | json.loads((f / 'cost.json').read_bytes())
        for f in done
    ]


def summarise(folders: Mapping[str, Sequence[Path]], measure: str = 'AP50') -> Summary:
    """From each method's run folders, one per seed. ``measure`` is a key of their ``metrics.json``."""
    rows, everything = [], []
    for method, own in folders.items():
        everything += (runs := _finished(own))
        per_class = {
            name: mean(run['per_class'][name] for run in runs)
            for name in (runs[0]['per_class'] if runs else ())
        }
        minutes = mean(run['seconds'] for run in runs) / 60 if runs else None
        gigabytes = max(run['peak_mb'] for run in runs) / 1000 if runs else None
        scores = [run[measure] for run in runs]
        rows.append(Row(method, scores, len(own) - len(runs), per_class, minutes, gigabytes))

    def each(key: str) -> str:
        return ' and '.join(dict.fromkeys(str(run[key]) for run in everything)) or 'none'

    caption = (
        f'{measure} (protocol {each("protocol")}) on {each("images")} images after {each("iterations")} '
        'iterations: mean and '
        'standard deviation over seeds. ~ marks a difference within the spread of the seeds. '
        f'Device: {each("device")}.'
    )
    caveats = dict.fromkeys(caveat for run in everything for caveat in run['caveats'])
    return Summary(rows, ' '.join([caption, *caveats]), measure)
