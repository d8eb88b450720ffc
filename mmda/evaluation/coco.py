"""COCO AP, computed by hotcoco."""

import hotcoco
import numpy as np

from mmda.records import Detections, ImageSet, Kind


def _xywh(xyxy: np.ndarray) -> np.ndarray:
    xyxy = xyxy.astype(float)
    return np.concatenate([xyxy[:, :2], xyxy[:, 2:] - xyxy[:, :2]], 1)


def coco_ap(truth: ImageSet, found: Detections) -> np.ndarray:
    """[10, C] AP in 0..1 at IoU 0.5 to 0.95, with 101 recall points and 100 boxes per image and class."""
    if not len(found.scores):
        return np.zeros((10, len(truth.classes)))
    boxes = _xywh(truth.xyxy)
    reference = hotcoco.COCO.from_arrays(
        [{'id': number, 'height': h, 'width': w} for number, (h, w) in enumerate(truth.sizes.tolist(), 1)],
        [{'id': number, 'name': name} for number, name in enumerate(truth.classes, 1)],
        truth.owners + 1,
        truth.labels + 1,
        boxes,
        # COCO ignores an object whose area is out of range, which is what difficult asks for.
        area=np.where(truth.kinds == Kind.DIFFICULT, -1.0, boxes[:, 2] * boxes[:, 3]),
        iscrowd=truth.kinds == Kind.CROWD,
    )
    results = reference.load_res(
        np.column_stack([found.owners + 1, _xywh(found.xyxy), found.scores, found.labels + 1])
    )
    evaluation = hotcoco.COCOeval(reference, results, 'bbox')
    evaluation.params.areaRng, evaluation.params.areaRngLbl = [[0.0, 1e10]], ['all']
    evaluation.params.maxDets = [100]
    evaluation.evaluate()
    evaluation.accumulate()
    assert evaluation.eval is not None
    return np.asarray(evaluation.eval['precision'])[:, :, :, 0, 0].mean(1)
