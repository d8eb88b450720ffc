"""Prediction, mmda.load, export, and starting from the user's own detector."""

import json
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import pytest
import torch
from detectors import build, make_view
from PIL import Image
from samples import put
from tiny import adapt

import mmda
from mmda.datasets.synthetic import write_pair
from mmda.deploy import graph
from mmda.errors import InputError, MmdaError
from mmda.models.model_file import describe, save_model
from mmda.readers.domains import load
from mmda.readers.spec import Spec
from mmda.weights import read_weights

NAMES = 'car', 'R&D <b>"x"</b>', '=1+1 {{ é }}'
INFERENCE = """
import json, sys
from mmdet.apis import DetInferencer
from mmdet.registry import MODELS

for folder in sys.argv[1:]:
    inferencer = DetInferencer(f'{folder}/config.py', f'{folder}/weights.pth', 'cpu', show_progress=False)
    found = inferencer(['wide.png', 'tall.png'])['predictions']
    json.dump([inferencer.model.dataset_meta['classes'], found], open(f'{folder}/found.json', 'w'))
assert not [cls for cls in MODELS.module_dict.values() if cls.__module__.startswith('mmda')]
"""


def saved(form, options=(), file=None):
    """A model file with random weights, whose scores are far from uniform."""
    net = build(form, {'model.test_cfg.rcnn.max_per_img': 15} | dict(options))
    with torch.no_grad():
        net.roi_head.bbox_head.fc_cls.weight.mul_(3)
    save_model(file := Path(file or f'{form}.safetensors'), net, describe(net, NAMES, (128, 96), None))
    return file


def scene(file, height, width, seed=0):
    blobs = make_view([(6, 8)], None, (6, 8), seed).images[0].numpy()
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels := cv2.resize(blobs, (width, height))).save(file)
    return pixels


@pytest.fixture(autouse=True)
def _float32(monkeypatch):
    monkeypatch.setattr('mmda.models.trainable.compute_dtype', lambda *_: torch.float32)


def test_a_path_an_array_and_a_pil_image_give_what_predict_writes():
    pixels, model = scene('a.png', 150, 220), mmda.load(saved('small'))
    written = json.loads(mmda.predict('small.safetensors', 'a.png', 'out').read_text())['annotations']
    turned = Image.fromarray(np.rot90(pixels))
    turned.getexif()[274] = 6
    for image in (
        'a.png',
        Path('a.png'),
        pixels,
        Image.open('a.png').convert('RGBA'),
        turned,
        pixels.astype(np.uint16) * 257,
    ):
        boxes, scores, names = model(image, min_score=0)
        assert names == [NAMES[entry['category_id'] - 1] for entry in written] != []
        np.testing.assert_allclose(scores, [entry['score'] for entry in written])
        np.testing.assert_allclose(boxes[:, :2], [entry['bbox'][:2] for entry in written], atol=1e-3)
    assert len(model(pixels, float(scores[3])).names) == 4
    assert model(pixels[..., 0], 0).names == model(pixels[..., [0, 0, 0]], 0).names
    for wrong in (pixels / 255, pixels.transpose(2, 0, 1), None, pixels[:0]):
        with pytest.raises(InputError, match='Give uint8'):
            model(wrong)


@pytest.mark.parametrize(
    ('format', 'folder', 'error'), [('yolo', 'labels', 1e-3), ('voc', 'Annotations', 0.5)]
)
def test_predicted_labels_are_read_back_as_the_same_boxes(format, folder, error):
    scene(f'set/{"images" if format == "yolo" else "JPEGImages"}/a.png', 150, 220)
    boxes, scores, names = mmda.load(saved('small'))(next(Path('set').rglob('a.png')), 0)
    options = {'format': format, 'draw': False, 'draw_above': float(scores[5])}
    mmda.predict('small.safetensors', 'set/*/*.png', 'set', **options)
    read = load(Spec('set'))
    assert [read.classes[label] for label in read.labels] == names[:6]
    np.testing.assert_allclose(read.xyxy, boxes[:6], atol=error)
    with pytest.raises(InputError, match=f'{folder} holds labels'):
        mmda.predict('small.safetensors', 'set/*/*.png', 'set', **options)


def test_broken_files_are_reported_and_video_is_read_frame_by_frame(cli):
    scene('in [1]/good.png', 96, 128)
    put('in [1]/bad.jpg', 'not an image'), put('in [1]/bad.mp4', 'not a video')
    writer = cv2.VideoWriter('in [1]/clip.avi', cv2.VideoWriter.fourcc(*'FFV1'), 12, (128, 96))
    frames = [scene('frame.png', 96, 128, seed) for seed in range(5)]
    for frame in frames:
        writer.write(frame[..., ::-1].copy())
    writer.release()
    status, shown, said = cli('predict', saved('small'), 'in [1]', '--out', 'out', '--batch-size', 2)
    assert (status, said.count('Skipped'), 'skipped.txt' in shown) == (0, 2, True)
    assert all(name in Path('out/skipped.txt').read_text() for name in ('bad.jpg', 'bad.mp4'))
    found = json.loads(Path('out/predictions.json').read_text())
    assert [image['file_name'] for image in found['images']] == [
        'good.png',
        *(f'clip.mp4/00000{n}.jpg' for n in range(5)),
    ]
    last = [entry['score'] for entry in found['annotations'] if entry['image_id'] == 6]
    np.testing.assert_allclose(last, mmda.load('small.safetensors')(frames[-1], 0).scores, atol=1e-5)
    drawn = cv2.VideoCapture('out/videos/clip.mp4')
    assert (drawn.get(cv2.CAP_PROP_FRAME_COUNT), drawn.get(cv2.CAP_PROP_FPS)) == (5, 12)
    for inputs, message in (('in [1]/bad.jpg', 'not an image'), ('*.tif', 'matches no image')):
        assert message in cli('predict', 'small.safetensors', inputs, '--out', 'none')[2]


def test_stock_mmdetection_gives_the_same_boxes_from_an_export_and_init_takes_it_back(pair):
    scene('wide.png', 100, 190), scene('tall.png', 210, 140, 1)
    for form in ('c4', 'small'):
        mmda.export(saved(form), form)
    put('infer.py', INFERENCE)
    subprocess.run([sys.executable, '-m', 'mmda.compat', 'infer.py', 'c4', 'small'], check=True)
    for form in ('c4', 'small'):
        classes, stock = json.loads(Path(form, 'found.json').read_text())
        for image, theirs in zip(('wide.png', 'tall.png'), stock, strict=True):
            ours = mmda.load(f'{form}.safetensors')(image, 0)
            assert ours.names == [classes[label] for label in theirs['labels']] != []
            np.testing.assert_allclose(ours.boxes, theirs['bboxes'], atol=0.02)
            np.testing.assert_allclose(ours.scores, theirs['scores'], atol=1e-4)
    mmda.adapt(
        pair / 'source.json',
        pair / 'target',
        'run',
        init=['small/config.py', 'small/weights.pth'],
        iters=1,
        preset='cpu',
    )


@pytest.mark.parametrize('form', ['c4', 'fpn'])
def test_onnx_runtime_gives_the_same_boxes_at_any_size_and_none_in_an_empty_scene(form):
    net = build(form, {'model.test_cfg.rcnn.max_per_img': 15}).eval()
    with torch.no_grad():  # objects are whatever differs from the mean colour
        for module in net.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.running_mean.zero_()
            if getattr(module, 'bias', None) is not None:
                module.bias.zero_()
        net.roi_head.bbox_head.fc_cls.weight.abs_()[-1] = 0
        net.roi_head.bbox_head.fc_cls.bias[-1] = 3.5
    save_model('model.safetensors', net, describe(net, NAMES, (128, 96), None))
    (file,), model = mmda.export('model.safetensors', 'out', format='onnx'), mmda.load('model.safetensors')
    session = onnxruntime.InferenceSession(file)
    classes = json.loads(session.get_modelmeta().custom_metadata_map['classes'])
    doubled = scene('a.png', 75, 128).repeat(2, 0).repeat(2, 1)  # which both sides resize without rounding
    for pixels in (doubled, scene('b.png', 128, 90, 1)):
        (boxes, scores, labels), ours = session.run(None, {'image': pixels}), model(pixels, 0)
        assert [classes[label] for label in labels] == ours.names != []
        np.testing.assert_allclose(boxes, ours.boxes, atol=0.05)
        np.testing.assert_allclose(scores, ours.scores, atol=1e-3)
    empty = np.full((96, 128, 3), (124, 116, 104), np.uint8)
    assert session.run(None, {'image': empty})[0].shape == model(empty, 0).boxes.shape == (0, 4)


def test_an_export_that_would_be_wrong_is_refused(monkeypatch):
    mmda.export(saved('small'), 'right', format='onnx')
    decode = graph.decode
    monkeypatch.setattr(graph, 'decode', lambda *arguments: decode(*arguments) + 1)
    with pytest.raises(MmdaError, match='differ'):
        mmda.export('small.safetensors', 'out', format='onnx')
    swda = saved(
        'small', {'model.backbone.frozen_stages': 0, 'model.methods.swda.type': 'SWDA'}, 'swda.safetensors'
    )
    with pytest.raises(InputError, match='SWDA changes its predictions'):
        mmda.export(swda, 'out')
    assert not Path('out').exists()
    put('run/config.py', 'mine')
    with pytest.raises(InputError, match='Choose another --out'):
        mmda.export('small.safetensors', 'run')


def test_init_keeps_the_weights_of_classes_that_match_by_name(pair, cli):
    from mmdet.registry import MODELS
    from mmengine import Config
    from mmengine.logging import HistoryBuffer

    put(
        'mine.py',
        "_base_ = 'mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py'\n"
        'model = dict(backbone=dict(depth=18, init_cfg=None), neck=dict(in_channels=[64, 128, 256, 512]),\n'
        '    roi_head=dict(bbox_head=dict(num_classes=3, fc_out_channels=16)))',
    )
    old = MODELS.build(Config.fromfile('mine.py').model).state_dict()
    meta = {'dataset_meta': {'classes': ('dog', 'bus', 'Person')}}
    torch.save({'state_dict': old, 'meta': meta, 'message_hub': {'loss': HistoryBuffer()}}, 'epoch_12.pth')
    write_pair(Path('pair'), (2, 2, 2))
    data = '--source', 'pair/source.json', '--target', 'pair/target', '--preset', 'cpu', '--iters', 1
    status, _, said = cli(
        'adapt',
        *data,
        '--init',
        'mine.py',
        'epoch_12.pth',
        '--out',
        'run',
        '--cfg-options',
        'data.scale=96,64',
    )
    assert (status, 'no class car' in said, 'no class person' in said) == (0, True, False)
    start = read_weights('run/before.safetensors')
    assert start['meta']['classes'] == ['car', 'person']
    for key, value in start['state_dict'].items():
        rows = slice(1, None) if 'fc_cls' in key else slice(4, None) if 'fc_reg' in key else ...
        assert value[rows].equal(old[key][-len(value[rows]) :] if rows is not ... else old[key]), key
    assert 'the model that the run started from' in Path('run/report.html').read_text()
    for given, message in ((['epoch_12.pth'], 'CONFIG CHECKPOINT'), (['mine.py'], 'and its checkpoint')):
        assert message in cli('adapt', *data, '--init', *given, '--out', 'other')[2]


def test_init_from_a_teachers_run_starts_from_the_model_that_it_delivered(pair):
    first = adapt(pair, 'first', method='uadan_teacher', iters=20)
    for number, given in enumerate(('first', 'first/iter_20.pth')):
        mmda.adapt(pair / 'source.json', pair / 'target', str(number), init=given, iters=1, preset='cpu')
        torch.testing.assert_close(
            *(read_weights(file)['state_dict'] for file in (first.model, f'{number}/before.safetensors')),
            rtol=0,
            atol=0,
        )
