"""What ``report.html`` says about a run. Jinja escapes every name."""

import base64
import io
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from mmda.analysis.curves import Chart, logged_charts
from mmda.evaluation.signs import Look

_CLASSES_DRAWN = 8

Table = tuple[str, str, list[list[str]]]  # its heading, its explanation, and its rows under a header


@dataclass
class Findings:
    """All that is known about a finished run."""

    folder: Path
    provenance: dict[str, Any]  # as in the model file
    record: dict[str, Any]  # cost.json
    metrics: dict[str, Any] | None
    looks: list[Look]
    before: int | None = None  # the iteration of the model that is called "before", if there is one
    metrics_before: dict[str, Any] | None = None
    pictures: list[tuple[str, Mapping[str, Image.Image]]] = field(default_factory=list)  # by file and side

    @property
    def delivered(self) -> Look | None:
        """The look at the model that the run delivered."""
        done = self.provenance.get('delivered', self.provenance['iterations'])
        return next((look for look in self.looks if look.iteration == done), None)


def _before(run: Findings) -> str:
    if run.before is None:
        return 'There is no "before": this run has no burn-in, and did not start from a model of yours.'
    if run.before == 0:
        return '"Before" is the model that the run started from.'
    return (
        f'"Before" is this same run at iteration {run.before} of {run.provenance["iterations"]}, when '
        'burn-in ended. It has had less training, so it is not an equal-budget control: some or all of '
        'a gain may be only more training.'
    )


def verdict(run: Findings) -> Iterator[str]:
    """Plain sentences, the most important first. Without labels, none claims a gain."""
    if 'collapse' in run.provenance:
        yield f'The run collapsed. {run.provenance["collapse"]}'
    if run.metrics:
        measure = run.metrics.get('measure', 'AP50')
        value, images = run.metrics[measure], run.metrics['images']
        yield f'The model scores {value:.1f} {measure} on {images} labelled images.'
        if run.metrics_before:  # not in the first line, where it would pass for the gain of adaptation
            yield f'Before, it scored {run.metrics_before[measure]:.1f}. {_before(run)}'
        yield from run.metrics['caveats']
    elif run.delivered and 'collapse' not in run.provenance:
        yield 'The run shows no collapse. Without labels, its accuracy is not known: look at the pictures.'
    else:
        yield "Without labelled target data, the model's accuracy is not known."
    if look := run.delivered:
        if look.state == 'weaker':
            yield f'Take care: {look.reason}.'
        unseen = [name for name, count in look.signs.detections.items() if not count]
        if unseen and look.state != 'collapsed':
            yield f'Not found in {look.signs.images} target images: {", ".join(unseen)}.'
    yield 'One run cannot show what adaptation itself gained. For that, "mmda compare" trains the controls.'


def _tables(run: Findings) -> Iterator[Table]:
    if run.metrics:
        sides = (
            {'before': run.metrics_before, 'after': run.metrics}
            if run.metrics_before
            else {'score': run.metrics}
        )
        rows = [
            [name, *(f'{own["per_class"][name]:.1f}' for own in sides.values())]
            for name in run.metrics['per_class']
        ]
        text = f'In percent, by the protocol {run.metrics["protocol"]}. These labels never chose the model.'
        yield 'Scores', text, [['class', *sides], *rows]
    if look := run.delivered:
        signs = look.signs
        text = (
            f'On {signs.images} target images, detections that score 0.5 or more have a mean score of '
            f'{signs.confidence:.2f}, and {signs.agreement:.0%} of them are found again in the mirror image. '
            'A model can be steady and still wrong.'
        )
        rows = [
            [name, f'{count:.2f}', f'{signs.agreed[name]:.2f}'] for name, count in signs.detections.items()
        ]
        yield 'Signs without labels', text, [['class', 'per image', 'in both views'], *rows]


def _charts(run: Findings) -> list[Chart]:
    charts, signs = logged_charts(run.folder), {look.iteration: look.signs for look in run.looks}
    if len(signs) > 1:
        peaks = {
            name: max(own.detections[name] for own in signs.values())
            for name in run.looks[0].signs.detections
        }
        commonest = sorted(peaks, key=peaks.__getitem__, reverse=True)[:_CLASSES_DRAWN]
        counts = {name: {at: own.detections[name] for at, own in signs.items()} for name in commonest}
        shares = {
            key: {at: getattr(own, key) for at, own in signs.items()} for key in ('agreement', 'confidence')
        }
        charts += [
            Chart(
                'Detections per target image',
                counts,
                'They should rise and level off. A class that sinks to 0 is lost.',
            ),
            Chart('Steadiness on the target', shares, 'Both should rise or stay level.'),
        ]
    return charts


def _jpeg(picture: Image.Image) -> str:
    picture.save(content := io.BytesIO(), 'JPEG', quality=85)
    return base64.b64encode(content.getvalue()).decode()


def render(run: Findings) -> str:
    """The page, which needs no other file and runs no script."""
    environment = Environment(
        loader=PackageLoader('mmda.analysis', '.'), autoescape=True, undefined=StrictUndefined
    )
    versions = ', '.join(f'{name} {version}' for name, version in run.record.get('versions', {}).items())
    methods, seed, minutes = (
        ', '.join(run.provenance['methods']),
        run.provenance['seed'],
        run.record['seconds'] / 60,
    )
    return environment.get_template('report.html.j2').render(
        title=run.folder.name,
        verdict=list(verdict(run)),
        alarming='collapse' in run.provenance,
        before=_before(run),
        pictures=[(name, {side: _jpeg(own) for side, own in sides.items()}) for name, sides in run.pictures],
        tables=list(_tables(run)),
        charts=_charts(run),
        data=run.record.get('data', ()),
        command=shlex.join(
            ['mmda', 'train', str(run.folder / 'config.py'), '--work-dir', f'{run.folder}_again']
        ),
        versions=f'{methods}; seed {seed}; {minutes:.1f} minutes on {run.record["device"]}. {versions}',
    )
