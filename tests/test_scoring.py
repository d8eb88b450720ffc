"""AP against pycocotools, and against the VOC development kit's algorithm written as plain loops."""

import json
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import samples
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from samples import SCENE, put

import mmda
from mmda.errors import InputError
from mmda.evaluation import voc
from mmda.evaluation.scoring import METRICS, score
from mmda.readers import coco
from mmda.records import ANY_CLASS, Detections, ImageSet, Kind


def make_truth(owners, xyxy, labels, kinds, classes=('a',)):
    count = max(owners) + 2
    arrays = np.array(owners), np.array(xyxy, float), np.array(labels), np.array(kinds, np.int8)
    return ImageSet('made', [f'{n}.jpg' for n in range(count)], np.full((count, 2), 200), classes, *arrays)


def make_found(owners, xyxy, labels, scores):
    return Detections(
        np.array(owners, int), np.array(xyxy, float).reshape(-1, 4), np.array(labels, int), np.array(scores)
    )


def random_case(seed, special):
    random = np.random.default_rng(seed)
    corners = random.integers(0, 60, (150, 2))
    xyxy = np.concatenate([corners, corners + random.integers(10, 40, (150, 2))], 1)
    kinds = (random.random(150) < 0.15) * special
    truth = make_truth(
        random.integers(12, size=150), xyxy, random.integers(3, size=150), kinds, ('a', 'b', 'c', 'none')
    )
    of = random.integers(150, size=500)
    labels = np.where(random.random(500) < 0.8, truth.labels[of], random.integers(4, size=500))
    return truth, make_found(
        truth.owners[of], xyxy[of] + random.integers(-4, 5, (500, 4)), labels, random.random(500)
    )


def pycocotools_ap(truth, found):
    coco.write('truth.json', truth, truth.paths)
    reference = COCO('truth.json')
    xywh = np.concatenate([found.xyxy[:, :2], found.xyxy[:, 2:] - found.xyxy[:, :2]], 1)
    results = reference.loadRes(np.column_stack([found.owners + 1, xywh, found.scores, found.labels + 1]))
    evaluation = COCOeval(reference, results, 'bbox')
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return 100 * evaluation.stats[:3], 100 * evaluation.eval['precision'][0, :, :, 0, -1].mean(0)


def devkit_iou(a, b):
    """On VOC's own coordinates: counted from 1, with both corners inside."""
    a, b = ([box[0] + 1, box[1] + 1, box[2], box[3]] for box in (a, b))
    width, height = (max(0, min(a[i + 2], b[i + 2]) - max(a[i], b[i]) + 1) for i in (0, 1))
    areas = sum((box[2] - box[0] + 1) * (box[3] - box[1] + 1) for box in (a, b))
    return width * height / (areas - width * height)


def devkit_ap(truth, found, label, eleven_points):
    objects = [i for i in range(len(truth.labels)) if truth.labels[i] == label]
    total = sum(int(truth.kinds[i] == Kind.PLAIN) for i in objects)
    taken, wrong, curve = set(), 0, []
    for d in sorted(np.flatnonzero(found.labels == label), key=lambda d: -found.scores[d]):
        overlaps = [
            (devkit_iou(found.xyxy[d], truth.xyxy[i]), -i)
            for i in objects
            if truth.owners[i] == found.owners[d]
        ]
        overlap, best = max(overlaps, default=(0, 0))
        if overlap >= 0.5 and truth.kinds[-best] == Kind.DIFFICULT:
            continue
        if overlap >= 0.5 and best not in taken:
            taken.add(best)
        else:
            wrong += 1
        curve.append((Fraction(len(taken), total), len(taken) / (len(taken) + wrong)))
    points = (
        [Fraction(n, 10) for n in range(11)]
        if eleven_points
        else [Fraction(n + 1, total) for n in range(total)]
    )
    return 100 * np.mean([max((p for recall, p in curve if recall >= point), default=0) for point in points])


@pytest.mark.parametrize('seed', range(4))
def test_coco_ap_equals_pycocotools(seed):
    truth, found = random_case(seed, Kind.CROWD)
    means, per_class = pycocotools_ap(truth, found)
    ours = score(truth, found, 'coco')
    assert [ours['mAP'], ours['AP50'], ours['AP75']] == pytest.approx(means)
    assert ours['per_class'] == pytest.approx(dict(zip('abc', per_class, strict=False)))
    assert ours['absent'] == ['none']


@pytest.mark.parametrize('metric', ['voc07', 'voc'])
@pytest.mark.parametrize('seed', range(4))
def test_voc_ap_equals_the_development_kits(seed, metric, monkeypatch):
    monkeypatch.setattr(voc, '_PAIRS_AT_ONCE', 300)
    truth, found = random_case(seed, Kind.DIFFICULT)
    expected = {name: devkit_ap(truth, found, label, metric == 'voc07') for label, name in enumerate('abc')}
    assert score(truth, found, metric)['per_class'] == pytest.approx(expected)


def test_the_three_definitions_disagree():
    # Of ten objects: three found, two false boxes, a fourth. So precision 1 to recall 0.3, 2/3 at 0.4.
    box = [10, 10, 50, 50]
    truth = make_truth(range(10), [box] * 10, [0] * 10, [0] * 10)
    found = make_found([0, 1, 2, 10, 10, 3], [box] * 6, [0] * 6, [0.9, 0.8, 0.7, 0.6, 0.5, 0.4])
    expected = {'voc07': (4 + 2 / 3) / 11, 'voc': (3 + 2 / 3) / 10, 'coco': (31 + 10 * 2 / 3) / 101}
    assert {metric: score(truth, found, metric)['AP50'] / 100 for metric in METRICS} == pytest.approx(
        expected
    )


@pytest.mark.parametrize('metric', METRICS)
def test_ignored_boxes_are_neither_right_nor_wrong(metric):
    def ap(kind, label, first):
        truth = make_truth([0, 0], [[0, 0, 20, 20], [50, 50, 150, 150]], [0, label], [Kind.PLAIN, kind])
        return score(truth, make_found([0, 0], [first, [0, 0, 20, 20]], [0, 0], [0.9, 0.8]), metric)['AP50']

    whole, inside = [50, 50, 150, 150], [60, 60, 80, 80]
    assert ap(Kind.DIFFICULT, 0, whole) == ap(Kind.CROWD, 0, inside) == pytest.approx(100)
    assert ap(Kind.CROWD, ANY_CLASS, inside) == pytest.approx(100)
    assert ap(Kind.DIFFICULT, 0, inside) == pytest.approx(50)


@pytest.mark.parametrize('metric', METRICS)
def test_no_detections_score_zero(metric):
    truth, found = random_case(0, Kind.CROWD)
    metrics = score(truth, make_found([], [], [], []), metric)
    assert metrics['AP50'] == 0
    assert metrics['per_class'] == {'a': 0, 'b': 0, 'c': 0}
    assert (
        score(truth, Detections(*(column[found.labels == 0] for column in found)), metric)['per_class']['b']
        == 0
    )
    assert score(replace(truth, kinds=truth.kinds * 0), found, metric)['AP50'] > 0


def predictions(scene, names=samples.NAMES):
    document = samples.coco_document(scene, names)
    for annotation in document['annotations']:
        annotation['score'] = 0.9
    return document


@pytest.mark.parametrize('write', [samples.coco, samples.voc, samples.yolo, samples.kitti, samples.bdd100k])
def test_saved_predictions_are_matched_by_file_and_class_name(write, cli):
    labels = write('set')
    document = predictions({'b': [], 'a': SCENE['a']}, samples.NAMES[::-1])
    for image in document['images']:
        image['file_name'] = 'elsewhere/' + image['file_name'].replace(
            'jpg', 'png' if write is samples.kitti else 'jpg'
        )
    status, shown, _ = cli(
        'score', put('found.json', document), labels, '--metric', 'voc07', '--out', 'scores.json'
    )
    assert status == 0
    assert 'AP50 66.7 (protocol voc07' in shown
    assert json.loads(Path('scores.json').read_text('utf-8'))['per_class'] == {
        'car': 100,
        'person': 100,
        'vélo': 0,
    }


def test_images_missing_from_the_predictions_count_as_missed():
    metrics = mmda.score(put('found.json', predictions({'a': SCENE['a']})), samples.coco('set'))
    assert (metrics['images'], metrics['per_class']['vélo']) == (2, 0)


def test_a_bare_list_of_results_uses_the_label_files_ids():
    labels = samples.coco('set')
    assert mmda.score(put('found.json', predictions(SCENE)['annotations']), labels)['AP50'] == pytest.approx(
        100
    )
    assert mmda.score(put('found.json', []), labels)['AP50'] == 0


def test_the_wrong_predictions_are_refused():
    labels = samples.coco('set')
    with pytest.raises(InputError, match='no "score"'):
        mmda.score(labels, labels)
    with pytest.raises(InputError, match='names none of the images'):
        mmda.score(put('found.json', predictions({'z': SCENE['a']})), labels)
