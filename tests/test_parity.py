"""The fixed-shape path against stock MMDetection, on the same weights."""

from functools import partial

import pytest
import torch
from detectors import MODELS, build, make_view, model_config
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from torch.utils._pytree import tree_map_only

from mmda.apis.detecting import Predictor
from mmda.engine.gradients import Gradients
from mmda.methods.supervised import detection_losses
from mmda.models.passes import Matched, Step
from mmda.structures import Phase, Sample

CAFFE = {
    'model.backbone.style': 'caffe',
    'model.roi_head.shared_head.style': 'caffe',
    'model.data_preprocessor.bgr_to_rgb': False,
}
TRAINED_NORM = {'model.backbone.norm_cfg.requires_grad': True}
forms = pytest.mark.parametrize(
    ('form', 'options'),
    [('c4', {}), ('c4', CAFFE), ('fpn', {}), ('fpn', TRAINED_NORM), ('small', {})],
    ids=['c4', 'c4-caffe', 'fpn', 'fpn-trained-norm', 'small'],
)


def stock_twin(net, form, options):
    cfg = model_config(form, options)
    del cfg['methods'], cfg['precision'], cfg['test_precision']
    stock = MODELS.build({**cfg, 'type': 'FasterRCNN'})
    stock.load_state_dict(net.state_dict())
    return stock


def stock_batch(stock, view, training, original=None):
    inputs, samples = [], []
    for number, (image, (height, width)) in enumerate(
        zip(view.images, view.sizes.int().tolist(), strict=True)
    ):
        inputs.append(image[:height, :width].flip(-1).permute(2, 0, 1))
        full = original or (height, width)
        scale = width / full[1], height / full[0]
        sample = DetDataSample(
            metainfo={'img_shape': (height, width), 'ori_shape': full, 'scale_factor': scale}
        )
        valid = view.truth.valid[number]
        sample.gt_instances = InstanceData(
            bboxes=view.truth.xyxy[number][valid], labels=view.truth.labels[number][valid]
        )
        samples.append(sample)
    return stock.data_preprocessor({'inputs': inputs, 'data_samples': samples}, training)


def force_draws(sampler, drawn):
    """Make a stock sampler pick, among the boxes that its own assigner allows, those that we drew."""
    state = {'image': -1}

    def pick(assigned, expected, bboxes, positive):
        state['image'] += positive
        boxes, is_positive = drawn[state['image']]
        ours = boxes[is_positive == positive]
        allowed = (assigned.gt_inds > 0 if positive else assigned.gt_inds == 0).nonzero()[:, 0]
        assert len(ours) == min(expected, len(allowed))
        if not len(ours):
            return allowed
        distance, nearest = torch.cdist(ours, bboxes[allowed], p=1).min(1)
        assert distance.max() < 0.05
        return allowed[nearest]

    sampler._sample_pos = lambda assigned, expected, bboxes, **_: pick(assigned, expected, bboxes, True)
    sampler._sample_neg = lambda assigned, expected, bboxes, **_: pick(assigned, expected, bboxes, False)


def per_image(boxes, targets):
    return [(b[v], p[v]) for b, p, v in zip(boxes, targets.positive, targets.valid, strict=True)]


@forms
@pytest.mark.parametrize('counts', [(3, 2), (0, 4)])
def test_losses_and_gradients_equal_the_stock_heads(form, options, counts):
    net, view = build(form, options), make_view(counts=counts)
    stock = stock_twin(net, form, options)
    stock.train()
    run = Step(net, {'source': view}, Phase('train', ())).run('source')
    ours = detection_losses(run, view.truth)
    sum(ours.values()).backward()

    anchors, rois = run.anchors(view.truth).targets, run.rois(Matched(view.truth))
    force_draws(stock.rpn_head.sampler, per_image(run.rpn().anchors.flatten(0, 1)[anchors.index], anchors))
    force_draws(stock.roi_head.bbox_sampler, per_image(rois.boxes.xyxy, rois.targets))
    total, theirs = stock.parse_losses(stock(**stock_batch(stock, view, True), mode='loss'))
    total.backward()

    for key, value in ours.items():
        assert value > 0
        assert value.item() == pytest.approx(theirs[key].item(), rel=1e-4), key
    for name, parameter in stock.named_parameters():
        grad = net.get_parameter(name).grad
        if parameter.grad is None:
            assert grad is None, name
        else:
            assert (grad - parameter.grad).norm() <= 5e-3 * parameter.grad.norm(), name


@forms
def test_detections_equal_the_stock_predictors(form, options):
    net, view = build(form, options), make_view(((90, 121),), (1,))
    stock = stock_twin(net, form, options)
    net.eval()
    stock.eval()
    (ours,) = net.val_step(Sample(view, (180, 240), 0))
    with torch.no_grad():
        theirs = stock(**stock_batch(stock, view, False, (180, 240)), mode='predict')[0].pred_instances

    assert len(ours.scores) == len(theirs) > 5
    our_rows = torch.column_stack(
        [*map(torch.as_tensor, (ours.xyxy, ours.labels, ours.scores * 100))]
    ).float()
    their_rows = torch.column_stack([theirs.bboxes, theirs.labels, theirs.scores * 100])
    distances = torch.cdist(our_rows, their_rows, p=torch.inf)
    assert max(distances.amin(0).max(), distances.amin(1).max()) < 0.01


@pytest.mark.gpu
@pytest.mark.parametrize('form', ['c4', 'fpn'])
def test_on_a_gpu_losses_and_gradients_equal_the_cpus(form, monkeypatch):
    rand, results = torch.rand, []
    monkeypatch.setattr(torch, 'rand', lambda *shape, device=None, **rest: rand(*shape, **rest).to(device))
    monkeypatch.setattr(torch.backends.cudnn, 'allow_tf32', False)
    for device in ('cpu', 'cuda'):
        net = build(form).to(device)
        gradients = Gradients(net, net.plan(0)[0])
        gradients(
            {'source': tree_map_only(torch.Tensor, partial(torch.Tensor.to, device=device), make_view())}
        )
        results.append((gradients.scalars.cpu(), gradients.gradient.cpu()))
    for on_cpu, on_gpu in zip(*results, strict=True):
        assert (on_gpu - on_cpu).norm() < 0.01 * on_cpu.norm()


@pytest.mark.parametrize('device', ['cpu', pytest.param('cuda', marks=pytest.mark.gpu)])
@pytest.mark.parametrize('form', ['c4', 'fpn'])
def test_batches_of_mixed_sizes_give_each_images_own_detections(form, device, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, 'allow_tf32', False)
    net = build(form).to(device).eval()
    predictor = Predictor(net)
    for call in range(11 if device == 'cuda' else 1):  # the last two are replays
        sizes = (96, 128), (64, 96), (96, 128)
        views = [make_view([size], None, size, seed=3 * call + n) for n, size in enumerate(sizes)]
        samples = [Sample(view, (180, 240), n) for n, view in enumerate(views)]
        found = predictor(samples)
    assert device == 'cpu' or len(predictor.graphs.captured) == 2
    for batched, sample in zip(found, samples, strict=True):
        (alone,) = net.val_step(sample)
        assert len(alone.scores) > 0
        for ours, expected in zip(batched, alone, strict=True):
            assert ours[:5] == pytest.approx(expected[:5], abs=0.02)
