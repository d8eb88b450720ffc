"""How each command shows the result of its function."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.table import Table

from mmda.errors import MmdaError
from mmda.progress import is_first_rank, plain

if TYPE_CHECKING:
    from pathlib import Path

    from mmda.apis.analysing import Analysis
    from mmda.apis.checking import Checked
    from mmda.apis.comparing import Comparison
    from mmda.apis.demonstration import Demo
    from mmda.apis.diagnosis import Diagnosis
    from mmda.apis.selecting import Selection
    from mmda.apis.training import Run
    from mmda.records import ImageSet

_FAULTS_SHOWN = 50
_PREDICTED = {
    'images': 'Drawn images',
    'videos': 'Drawn videos',
    'masks': 'Masks',
    'labels': 'YOLO labels',
    'Annotations': 'VOC labels',
    'skipped.txt': 'Files that could not be read',
}


def _print(*lines: str) -> None:
    if is_first_rank():
        print(*map(plain, lines), sep='\n', flush=True)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print rows under a header, with the first column on the left and the others on the right."""
    grid = Table(box=None, pad_edge=False)
    for position, title in enumerate(header):
        grid.add_column(title, justify='right' if position else 'left', overflow='fold')
    for row in rows:
        grid.add_row(*(plain(str(cell)) for cell in row))
    if is_first_rank():
        Console(markup=False, highlight=False, emoji=False, width=max(Console().width, 160)).print(grid)


def score(metrics: dict[str, Any]) -> None:
    column = {'accuracy': 'accuracy', 'class_mean': 'accuracy', 'mIoU': 'IoU'}.get(
        metrics.get('measure', ''), 'AP50'
    )
    table(('class', column), ((name, f'{value:.1f}') for name, value in metrics['per_class'].items()))
    if metrics['absent']:
        _print(f'Not scored, having no examples: {", ".join(metrics["absent"])}')
    keys = 'AP50', 'AP75', 'mAP', 'mIoU', 'accuracy', 'class_mean', 'classifier_1', 'classifier_2'
    means = ', '.join(f'{key} {metrics[key]:.1f}' for key in keys if key in metrics)
    _print(f'{means} (protocol {metrics["protocol"]}, {metrics["images"]} images)')
    for caveat in metrics.get('caveats', ()):
        _print(f'Warning: {caveat}')


def train(run: Run) -> None:
    if run.metrics:
        score(run.metrics)
    _print(f'Model: {run.model}')
    if run.report:
        report(run.report)


adapt, test = train, score


def predict(file: Path) -> None:
    _print(f'Predictions: {file}')
    for name, title in _PREDICTED.items():
        if (file.parent / name).exists():
            _print(f'{title}: {file.parent / name}')


def report(page: Path) -> None:
    _print(f'Report: {page}')


def export(files: list[Path]) -> None:
    _print(*(f'Wrote {file}' for file in files))


def select(result: Selection) -> None:
    scored = result.regret is not None
    rows = (
        (
            own.file,
            f'{own.merit:.3f}',
            f'{sum(own.signs.detections.values()):.2f}',
            f'{own.signs.agreement:.0%}',
            *([f'{own.ap50:.1f}'] if scored else []),
        )
        for own in result.ranking
    )
    table(('model', 'merit', 'boxes per image', 'agreement', *['AP50'] * scored), rows)
    _print(f'Chosen without labels: {result.ranking[0].file}')
    if scored:
        _print(f'Regret: {result.regret:.1f} AP50. That of taking the last: {result.regret_of_last:.1f}.')


def convert(images: ImageSet) -> None:
    _print(f'Wrote {len(images)} images, {len(images.labels)} boxes and {len(images.classes)} classes.')


def compare(result: Comparison) -> None:
    from mmda.analysis.tables import cells

    header, *rows = cells(result.summary)
    table(header, rows)
    _print(result.summary.caption, f'Tables and plot: {result.folder / "results.*"}')
    if failed := sum(row.failed for row in result.summary.rows):
        raise MmdaError(f'{failed} runs failed; each has an output.txt. The same command tries them again.')


def analyze(result: Analysis) -> None:
    keys = list(next(iter(result.numbers.values())))
    rows = ((name, *(round(numbers[key], 3) for key in keys)) for name, numbers in result.numbers.items())
    table(('run', *keys), rows)
    _print(*(f'Figure: {figure}' for figure in result.figures))


def demo(result: Demo) -> None:
    _print('')
    table(
        ('method', 'AP50 in fog', 'found at 0.5', 'false alarms'),
        (
            (name, f'{m["AP50"]:.1f}', f'{m["found"]} of {m["objects"]}', m['false_alarms'])
            for name, m in result.metrics.items()
        ),
    )
    _print('Synthetic data and one seed: this shows that mmda runs, not how much it gains.')
    _print(f'Before and after: {result.picture}')


def doctor(diagnosis: Diagnosis) -> None:
    _print(*(f'{name:12} {value}' for name, value in diagnosis.facts.items()))
    for problem in diagnosis.problems:
        _print(f'Problem: {problem.cause}', f'Repair:  {problem.repair}')
    if diagnosis.problems:
        raise MmdaError('The install is broken; the repair is above.')


def check(result: Checked) -> None:
    domains = result.domains
    _print(*domains.summary(), '')
    labelled = {domain: images for domain, images in domains.sets.items() if images.classes}
    columns = [
        counts for images in labelled.values() for counts in (images.images_per_class(), images.counts())
    ]
    header = [f'{domain} {unit}' for domain in labelled for unit in ('images', 'boxes')]
    table(('class', *header), zip(domains.classes, *columns, strict=True))
    _print('')
    header = ['sizes', 'median image', 'object side, px (10/50/90%)', '% of image side', 'crowd or difficult']
    table(header, ((domain, *_sizes(images)) for domain, images in domains.sets.items() if len(images)))
    faults = [fault for images in domains.sets.values() for fault in images.faults]
    if faults:
        _print('', f'Unusable images: {len(faults)}', *faults[:_FAULTS_SHOWN])
    if result.contact_sheet:
        _print('', f'Contact sheet: {result.contact_sheet}')
    domains.require_usable()


def _sizes(images: ImageSet) -> tuple[object, ...]:
    import numpy as np

    height, width = np.median(images.sizes, 0)
    plain_boxes = images.keep_boxes(images.kinds == 0)
    if not len(plain_boxes.labels):
        return f'{width:.0f}x{height:.0f}', 'no labels read' if not images.classes else 'no boxes', '', ''
    sides = np.sqrt((plain_boxes.xyxy[:, 2:] - plain_boxes.xyxy[:, :2]).prod(1))
    shares = 100 * sides / np.sqrt(images.sizes[plain_boxes.owners].prod(1))
    spreads = (
        ' / '.join(f'{q:.0f}' for q in np.quantile(values, (0.1, 0.5, 0.9))) for values in (sides, shares)
    )
    return f'{width:.0f}x{height:.0f}', *spreads, len(images.labels) - len(sides)
