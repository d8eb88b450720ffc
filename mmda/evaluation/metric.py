"""Scoring inside MMEngine's validation and test loops."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmengine.evaluator import BaseMetric

from mmda.evaluation.scoring import score
from mmda.files import PathLike
from mmda.readers.predictions import write_predictions
from mmda.records import Detections, ImageSet


class DetectionMetric(BaseMetric):
    """Scores against the very records that the loader reads, so the two cannot disagree."""

    default_prefix = ''

    def __init__(self, truth: ImageSet, metric: str, benchmark: str | None) -> None:
        super().__init__()
        self.truth, self.metric, self.benchmark = truth, metric, benchmark
        self.found: Detections | None = None  # of the latest evaluation, on the first rank

    def process(self, data_batch: Any, data_samples: Sequence[Any]) -> None:
        self.results.extend(data_samples)

    def compute_metrics(self, results: list[Any]) -> dict[str, Any]:
        self.found = Detections.join(results)
        return score(self.truth, self.found, self.metric, self.benchmark)

    def write_predictions(self, folder: PathLike) -> None:
        """Those of the latest evaluation."""
        assert self.found is not None
        write_predictions(Path(folder, 'predictions.json'), self.truth, self.found)
