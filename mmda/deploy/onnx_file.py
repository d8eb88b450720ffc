"""Writes the ONNX file, once ONNX Runtime has given the same boxes with it as mmda does."""

import io
import json
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
import onnxruntime
import torch

from mmda.datasets.loaders import to_sample
from mmda.deploy.graph import Whole
from mmda.errors import MmdaError
from mmda.files import written_whole
from mmda.images import fitted, resize
from mmda.models.model_file import SavedModel
from mmda.records import Detections

_OUTPUTS = 'boxes', 'scores', 'labels'
_PIXELS, _SCORE = 0.5, 2e-3  # by which a box's corners and its score may differ
_SHARE = 0.95  # of the boxes that must agree: rounding can turn a near tie in NMS


def _trace(model: SavedModel) -> onnx.ModelProto:
    axes = {'image': {0: 'height', 1: 'width'}} | {name: {0: 'objects'} for name in _OUTPUTS}
    example = torch.zeros(min(model.scale) // 4 + 1, max(model.scale), 3, dtype=torch.uint8)
    with (
        warnings.catch_warnings(action='ignore'),
        torch.no_grad(),
    ):  # the tracer's, about sizes that are constant
        torch.onnx.export(
            Whole(model).eval(),
            (example,),
            content := io.BytesIO(),  # type: ignore[arg-type]
            input_names=['image'],
            output_names=list(_OUTPUTS),
            dynamic_axes=axes,
            opset_version=18,
            dynamo=False,
            autograd_inlining=False,
        )
    graph = onnx.load_from_string(content.getvalue())
    onnx.helper.set_model_props(graph, {'classes': json.dumps(model.classes)})
    return graph


def _session(graph: onnx.ModelProto, min_score: float) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 3
    changed = onnx.ModelProto()
    changed.CopyFrom(graph)
    (held,) = (tensor for tensor in changed.graph.initializer if tensor.name == 'min_score')
    held.CopyFrom(onnx.numpy_helper.from_array(np.array([min_score], np.float32), held.name))
    return onnxruntime.InferenceSession(changed.SerializeToString(), options, ['CPUExecutionProvider'])


def _unmatched(ours: Detections, theirs: Detections) -> int:
    """The boxes of either side that the other lacks."""
    same = (
        (np.abs(ours.xyxy[:, None] - theirs.xyxy).max(-1) < _PIXELS)
        & (np.abs(ours.scores[:, None] - theirs.scores) < _SCORE)
        & (ours.labels[:, None] == theirs.labels)
    )
    return int((~same.any(0)).sum() + (~same.any(1)).sum())


def _trials(model: SavedModel, images: Sequence[np.ndarray]) -> Iterator[tuple[np.ndarray, float]]:
    """Each image with the least score to keep. With 0 there are boxes to compare whatever the image shows."""
    own, random = model.net.test_cfg.rcnn.score_thr, np.random.default_rng(0)
    for shape in ((5, 13), (9, 7)):
        yield resize(random.integers(256, size=(*shape, 3), dtype=np.uint8), 40 * np.array(shape)), 0.0
    yield random.integers(120, 124, (60, 200, 3), np.uint8), own  # an empty scene, without exact ties
    yield from ((pixels, own) for pixels in images)


def _check(graph: onnx.ModelProto, model: SavedModel, images: Sequence[np.ndarray]) -> None:
    net, sessions = model.net, {}
    for pixels, min_score in _trials(model, images):
        pixels = resize(pixels, fitted(np.array(pixels.shape[:2]), model.scale))  # resizers round differently
        with mock.patch.dict(net.test_cfg.rcnn, score_thr=min_score):
            (ours,) = net.val_step(to_sample(pixels, model.scale, net.data_preprocessor.pad_size_divisor))
        if min_score not in sessions:
            sessions[min_score] = _session(graph, min_score)
        boxes, scores, labels = sessions[min_score].run(None, {'image': pixels})
        unmatched, total = (
            _unmatched(ours, Detections(labels, boxes, labels, scores)),
            len(ours.scores) + len(scores),
        )
        if unmatched > (1 - _SHARE) * total:
            raise MmdaError(
                f'ONNX Runtime and PyTorch differ on {unmatched} of {total} boxes of a {pixels.shape[1]}x'
                f'{pixels.shape[0]} image, so nothing was written. Export with --format mmdet instead.'
            )


def write_onnx(model: SavedModel, out: Path, images: Sequence[np.ndarray]) -> list[Path]:
    """Write and return ``model.onnx``. It is checked on generated images and on ``images``, uint8 RGB."""
    model.net.test_precision = 'fp32'
    _check(graph := _trace(model), model, images)
    with written_whole(file := out / 'model.onnx') as temporary:
        temporary.write_bytes(graph.SerializeToString())
    return [file]
