"""Times loading and scoring on generated labels. Each side runs in a new process, to measure its memory."""

import contextlib
import io
import logging
import multiprocessing
import os
import re
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from mmda.evaluation.scoring import score
from mmda.readers import coco
from mmda.readers.domains import Data, load_domains
from mmda.records import Detections, ImageSet

_CLASSES = tuple('abcdefgh')
_SIZE = 96, 128


def _random_boxes(random: np.random.Generator, count: int) -> np.ndarray:
    corners = random.uniform(0, 60, (count, 2))
    return np.concatenate([corners, corners + random.uniform(5, 35, (count, 2))], 1).round(2)


def _labels(images: int, per_image: int) -> ImageSet:
    random, count = np.random.default_rng(0), images * per_image
    paths, sizes = [f'images/{n:06}.jpg' for n in range(images)], np.tile(_SIZE, (images, 1))
    labels, kinds = random.integers(len(_CLASSES), size=count), np.zeros(count, np.int8)
    return ImageSet(
        'generated',
        paths,
        sizes,
        _CLASSES,
        np.arange(count) // per_image,
        _random_boxes(random, count),
        labels,
        kinds,
    )


def _detections(truth: ImageSet) -> Detections:
    """100 per image: each of its 15 objects, a little off, and 85 anywhere."""
    random, count = np.random.default_rng(1), 85 * len(truth)
    near = (
        truth.owners,
        truth.xyxy + random.uniform(-2.4, 2.4, truth.xyxy.shape),
        truth.labels,
        random.uniform(0.3, 1, len(truth.labels)),
    )
    far = (
        np.arange(count) // 85,
        _random_boxes(random, count),
        random.integers(len(_CLASSES), size=count),
        random.uniform(0, 0.7, count),
    )
    found = Detections.join([near, far])
    return Detections(*(column[np.argsort(found.owners, kind='stable')] for column in found))


def _write_labelled(folder: Path, images: int) -> None:
    labels, picture = _labels(images, 10), io.BytesIO()
    coco.write(folder / 'labels.json', labels, labels.paths)
    Image.new('RGB', _SIZE[::-1]).save(picture, 'JPEG')
    (folder / 'images').mkdir()
    for path in labels.paths:
        (folder / path).write_bytes(picture.getvalue())


def _megabytes(field: str) -> float:
    return (
        sum(map(int, re.findall(rf'^{field}:\s+(\d+)', Path('/proc/self/status').read_text(), re.M)))
        * 1024
        / 1e6
    )


def _measured(job: Callable[[], Any]) -> tuple[float, float, Any]:
    """Milliseconds, peak extra megabytes, and the job's result."""
    Path('/proc/self/clear_refs').write_text('5')  # resets the peak
    before, start = _megabytes('VmRSS'), time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        result = job()
    return 1000 * (time.perf_counter() - start), _megabytes('VmHWM') - before, result


def _in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context('spawn')) as pool:
        return pool.submit(function, *arguments).result()


def _source(folder: Path) -> ImageSet:
    os.environ['MMDA_CACHE'] = str(folder / 'cache')
    return load_domains(Data(source=str(folder / 'labels.json')), {'source'}).sets['source']


def _our_load(folder: Path) -> tuple[float, float, int]:
    return _measured(lambda: len(_source(folder)))


def _stock_load(folder: Path) -> tuple[float, float, int]:
    import mmda.models  # noqa: F401

    from mmdet.datasets import CocoDataset  # isort: skip

    options = {'data_prefix': {'img': ''}, 'metainfo': {'classes': _CLASSES}}
    return _measured(lambda: len(CocoDataset(ann_file=str(folder / 'labels.json'), **options)))


def _our_score(images: int) -> tuple[float, float, float]:
    found = _detections(truth := _labels(images, 15))
    return _measured(lambda: score(truth, found, 'coco')['AP50'])


def _stock_score(images: int, folder: Path) -> tuple[float, float, float]:
    import mmda.models  # noqa: F401

    import torch  # isort: skip
    from mmdet.evaluation import CocoMetric  # isort: skip

    found = _detections(truth := _labels(images, 15))
    coco.write(folder / 'labels.json', truth, truth.paths)
    columns = (torch.from_numpy(column).split(100) for column in found[1:])
    samples = [
        {
            'img_id': number,
            'ori_shape': _SIZE,
            'pred_instances': {'bboxes': xyxy, 'labels': labels, 'scores': scores},
        }
        for number, (xyxy, labels, scores) in enumerate(zip(*columns, strict=True), 1)
    ]
    with contextlib.redirect_stdout(io.StringIO()):  # reading the labels is not timed on either side
        metric = CocoMetric(str(folder / 'labels.json'))
    metric.dataset_meta = {'classes': _CLASSES}

    def job() -> float:
        metric.process({}, samples)
        return 100 * metric.evaluate(images)['coco/bbox_mAP_50']

    logging.disable(logging.INFO)
    try:
        return _measured(job)
    finally:
        logging.disable(logging.NOTSET)


def _side(name: str, repeats: int, function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
    times, peaks, results = zip(*(_in_new_process(function, *arguments) for _ in range(repeats)), strict=True)
    row = {
        'ms': statistics.median(times),
        'range_ms': [min(times), max(times)],
        'mb': max(peaks),
        'result': results[0],
    }
    return {f'{name}_{key}': value for key, value in row.items()}


def time_load(images: int, folder: Path, repeats: int) -> list[dict[str, Any]]:
    """A COCO file with 10 boxes per image. Ours also checks every image: the first time by decoding it."""
    _write_labelled(folder, images)
    first = {'mmda_warm_up_ms': _in_new_process(_our_load, folder)[0]}
    return [
        first | _side('mmda', repeats, _our_load, folder) | _side('stock_default', 1, _stock_load, folder)
    ]


def time_score(images: int, with_stock: bool, folder: Path, repeats: int) -> list[dict[str, Any]]:
    """COCO AP with 100 detections and 15 objects per image. The results are each side's AP50."""
    stock = _side('stock_default', 1, _stock_score, images, folder) if with_stock else {}
    return [_side('mmda', repeats, _our_score, images) | stock]


def _run_loader(folder: Path) -> dict[str, Any]:
    from mmda.datasets.branch import Branch
    from mmda.datasets.loaders import DualBranch, Loader

    images = _source(folder)
    length = len(images) // 8
    batches = DualBranch({'source': Branch(images, 'source', 0, (128, 96), 32, 8, 0.5)}, _CLASSES, length, 0)
    held, start = [], time.perf_counter()
    for number, _ in enumerate(Loader(batches, range(length), workers=2)):
        if number in (length // 10, length - 10):
            held.append(_megabytes('VmRSS'))
    return {
        'mmda_ms': 1000 * (time.perf_counter() - start),
        'mmda_mb': held[1],
        'mmda_growth_mb': held[1] - held[0],
    }


def loader_memory(images: int, folder: Path, repeats: int) -> list[dict[str, Any]]:
    """One pass over the data with two workers: the process's memory, and its growth after a tenth."""
    _write_labelled(folder, images)
    return [_in_new_process(_run_loader, folder)]
