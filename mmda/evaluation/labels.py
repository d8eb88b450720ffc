"""Accuracy and intersection over union, for each classifier and for their sum."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from mmengine.evaluator import BaseMetric

from mmda.files import PathLike, write_json
from mmda.images import open_mask
from mmda.records import IGNORED, Examples
from mmda.structures import Labels

METRICS = {
    'classification': ('accuracy', 'class_mean'),
    'points': ('accuracy', 'class_mean'),
    'segmentation': ('mIoU',),
}


def count(truth: np.ndarray, found: np.ndarray, classes: int) -> np.ndarray:
    """[3, K]: per class, the right answers, the true members and all answers. Ignored ones do not count."""
    known = truth != IGNORED
    truth, found = truth[known], found[known]
    return np.stack(
        [np.bincount(labels, minlength=classes) for labels in (truth[truth == found], truth, found)]
    )


def write_labels(
    path: PathLike, names: Sequence[str], classes: Sequence[str], parts: Sequence[Labels]
) -> None:
    """Write each example's class and score, in the order of their ``names``."""
    rows = [
        {'name': names[number], 'class': classes[label], 'score': round(score, 5)}
        for part in parts
        for number, label, score in zip(part.numbers, part.labels[0], part.scores.tolist(), strict=True)
    ]
    write_json(
        path, {'classes': classes, 'predictions': sorted(rows, key=lambda row: row['name'])}, indent=-1
    )


class LabelMetric(BaseMetric):
    """Scores in percent. ``metric`` names the one that stands for the run; masks count at their own size."""

    default_prefix = ''

    def __init__(self, truth: Examples, metric: str, benchmark: str | None) -> None:
        super().__init__()
        self.truth, self.metric, self.benchmark = truth, metric, benchmark
        self._found: list[Labels] = []  # of the latest evaluation, on the first rank

    def process(self, data_batch: Any, data_samples: Sequence[Any]) -> None:
        truth = self.truth
        for found in data_samples:
            if truth.masks is None:
                values = np.asarray(truth.values)[found.numbers]
            else:
                mask = open_mask(truth.masks[found.numbers[0]], truth.first_channel)
                values = cv2.resize(mask, found.labels.shape[:1:-1], interpolation=cv2.INTER_NEAREST_EXACT)[
                    None
                ]
            labels = truth.lookup(values)
            counts = np.stack([count(labels, own, len(truth.classes)) for own in found.labels])
            kept = tuple(found) if truth.masks is None else None
            self.results.append((counts, found.discrepancy * len(found.numbers), kept))

    def compute_metrics(self, results: list[Any]) -> dict[str, Any]:
        counts, discrepancies, found = zip(*results, strict=True)
        self._found = [Labels(*part) for part in found if part]
        total = np.sum(counts, 0)
        present = total[0, 1] > 0
        right, members, answers = total[..., present].swapaxes(0, 1)  # each [sum, first, second] x classes
        per_class = 100 * right / (members + answers - right if self.metric == 'mIoU' else members)
        means = {
            'accuracy': 100 * right.sum(1) / members.sum(1),
            'mIoU' if self.metric == 'mIoU' else 'class_mean': per_class.mean(1),
        }
        names = np.array(self.truth.classes, object)
        return {
            'protocol': f'{self.benchmark}/{self.metric}' if self.benchmark else self.metric,
            'measure': self.metric,
            **{key: float(values[0]) for key, values in means.items()},
            **{f'classifier_{number}': float(means[self.metric][number]) for number in (1, 2)},
            'discrepancy': sum(discrepancies) / len(self.truth),
            'per_class': dict(zip(names[present], per_class[0].tolist(), strict=True)),
            'absent': names[~present].tolist(),
            'images': len(self.truth),
            'scored_on': self.truth.title,
        }

    def write_predictions(self, folder: PathLike) -> None:
        """Those of the latest evaluation. Masks are not kept; ``mmda predict`` writes them."""
        if self._found:
            write_labels(
                Path(folder, 'predictions.json'), list(self.truth.names), self.truth.classes, self._found
            )
