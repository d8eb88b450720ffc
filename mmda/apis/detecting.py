"""Detecting on many images with weights that no longer change."""

from collections import defaultdict
from collections.abc import Sequence

import torch

from mmda.datasets.loaders import Samples, ahead
from mmda.engine.capture import Graphs
from mmda.models.detector import DAFasterRCNN, to_detections
from mmda.models.model_file import SavedModel
from mmda.models.resnet import Folder
from mmda.ops.native import can_capture
from mmda.records import Detections
from mmda.structures import Boxes, Sample, View

_EAGER_RUNS = 8  # of a shape before it is captured, which pays only if many more follow


class Predictor:
    """Folds the batch norms of ``net`` once and, on a GPU, replays the common shapes as graphs."""

    def __init__(self, net: DAFasterRCNN) -> None:
        self.net, self._fold = net, Folder()
        self.graphs = Graphs(_EAGER_RUNS) if can_capture(net.device) else None

    def _detect(self, view: View) -> Boxes:
        return self.net.detect(view, self._fold)

    def __call__(self, samples: Sequence[Sample]) -> list[Detections]:
        """One result per sample. Samples of one shape are a batch, so none gets further padding."""
        batches = defaultdict(list)
        results: dict[int, Detections] = {}
        for position, sample in enumerate(samples):
            batches[sample.view.images.shape].append(position)
        for positions in batches.values():
            batch = [samples[position] for position in positions]
            images = torch.cat([sample.view.images.to(self.net.device) for sample in batch])
            view = View(images, torch.cat([sample.view.sizes for sample in batch]).to(images.device), None)
            found = self.graphs.run(self._detect, view) if self.graphs else self._detect(view)
            results |= zip(positions, to_detections(found, batch), strict=True)
        return [results[position] for position in range(len(samples))]


def detect_on(model: SavedModel, paths: Sequence[str]) -> Detections:
    """The boxes in these image files."""
    samples = Samples(paths, model.classes, model.scale, model.net.data_preprocessor.pad_size_divisor)
    predictor = Predictor(model.net)
    return Detections.join([predictor([own])[0] for own in ahead(samples.__getitem__, range(len(paths)), 2)])
