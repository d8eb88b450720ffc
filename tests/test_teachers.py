"""Strong views against torchvision and OpenCV, and the teachers against their equations."""

import cv2
import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torchvision.transforms.v2.functional as T
from detectors import build, lively, make_view, make_views, with_method
from tiny import adapt, same_weights
from torchvision.ops import box_iou

from mmda.config import load_config
from mmda.errors import InputError
from mmda.methods.strong import planes, zoomed
from mmda.methods.uadan_teacher import Thresholds, aims
from mmda.models.passes import Given, Matched, Random, Step
from mmda.ops import appearance
from mmda.ops.zoom import Zoom
from mmda.structures import Boxes
from mmda.weights import read_weights


@pytest.fixture
def draws(monkeypatch):
    """Makes every coin fall as yes, and every other draw as the top of its range."""
    monkeypatch.setattr(appearance, 'toss', lambda like, chance: torch.ones(len(like), 1, 1, 1))
    monkeypatch.setattr(
        appearance, 'uniform', lambda like, low, high: torch.full((len(like), 1, 1, 1), float(high))
    )


def test_jitter_grey_and_blur_equal_torchvisions(draws):
    view = make_view([(96, 128)], None)
    images, unit = planes(view), planes(view) / 255
    expected = T.adjust_saturation(T.adjust_contrast(T.adjust_brightness(unit, 1.3), 1.3), 1.3)
    close = {'atol': 0.05, 'rtol': 0}
    torch.testing.assert_close(appearance.jitter(images, view.sizes, 0.3, 0, 1), 255 * expected, **close)
    torch.testing.assert_close(appearance.grey(images, 1), 255 * T.rgb_to_grayscale(unit, 3), **close)
    inner = np.s_[..., 5:-5, 5:-5]
    torch.testing.assert_close(
        appearance.blur(images, 0, 2, 1)[inner], 255 * T.gaussian_blur(unit, 11, 2.0)[inner], **close
    )
    torch.testing.assert_close(
        appearance.jitter(images, view.sizes, 0, 1 / 3, 1), 255 * T.adjust_hue(unit, 1 / 3), **close
    )


def test_erasures_and_masks_cover_their_share_and_padding_is_not_counted(draws):
    torch.manual_seed(0)
    view = make_view([(60, 100), (96, 128)], None)
    images = planes(view)
    erased = (appearance.erase(images, view.sizes, 1, (0.05, 0.2), (0.3, 1)) != images).any(1)
    assert erased.sum((1, 2)).tolist() == pytest.approx([0.2 * 6000, 0.2 * 96 * 128], rel=0.05)
    assert not erased[0, 60:].any() and not erased[0, :, 100:].any()
    masked = (appearance.mask_blocks(images, 4, 0.3, torch.full((3, 1, 1), -1.0)) == -1).all(1).float()
    assert masked.mean().item() == pytest.approx(0.3, abs=0.04)
    assert set(F.avg_pool2d(masked, 4).unique().tolist()) == {0, 1}
    others = 0.3 * images.flip(0) + 40
    matched = appearance.match_colours(images, view.sizes, others, view.sizes.flip(0), 1)
    for moment in (torch.mean, torch.std):
        torch.testing.assert_close(
            moment(matched[0, :, :60, :100], (1, 2)), moment(others[0], (1, 2)), atol=0.1, rtol=0
        )


@pytest.mark.parametrize('factor', [0.5, 1.7])
def test_a_zoom_moves_boxes_with_their_pixels(factor):
    torch.manual_seed(0)
    view = make_view([(80, 120)], [1])
    view.truth.xyxy[0, 0] = torch.tensor([40.0, 30, 70, 50])
    view.images[:] = 0
    view.images[0, 30:50, 40:70] = 255
    zoom = Zoom.draw(view.sizes, factor, factor)
    after = zoomed(view, zoom)
    x, y, width, height = cv2.boundingRect((after.images[0, ..., 0] > 127).numpy().astype(np.uint8))
    assert after.truth.xyxy[0, 0].tolist() == pytest.approx([x, y, x + width, y + height], abs=0.6)
    assert after.sizes.tolist() == [[min(1, factor) * 80, min(1, factor) * 120]]
    assert after.truth.valid.tolist() == [[True, False, False, False]]
    torch.testing.assert_close(zoom.undo(after.truth.xyxy)[0, 0], view.truth.xyxy[0, 0])
    _, shown = Zoom(torch.ones(1, 1), torch.tensor([[0.0, 65]]), view.sizes).boxes(view.truth.xyxy)
    assert not shown[0, 0]


@pytest.mark.parametrize('name', ['Average', 'AdaptiveTeacher', 'ALDI'])
def test_the_average_follows_its_formula_and_burn_in_ends_as_published(name):
    net = build('small', with_method(name, decay=0.97, start=30) | {'model.backbone.norm_eval': False})
    teacher, norm = net.methods.tested.net, net.backbone.layer3[0].bn1
    moving, expected = (net.rpn_head.rpn_cls.bias, norm.running_mean), 0.0
    for done in range(1, 400):
        with torch.no_grad():
            for tensor in moving:
                tensor.fill_(done**0.5)
        net.update(done, 400)
        decay = 0 if name == 'AdaptiveTeacher' and done <= 30 else max(0, min(0.97, 1 - 10 / done))
        expected = decay * expected + (1 - decay) * done**0.5
        student = expected if (name, done) == ('ALDI', 30) else done**0.5
        assert moving[0][0].item() == pytest.approx(student, rel=1e-4)
    for tensor in (teacher.rpn_head.rpn_cls.bias, teacher.backbone.layer3[0].bn1.running_mean):
        assert tensor[0].item() == pytest.approx(expected, rel=1e-4)
    assert net.deploy() is teacher and net.training and not teacher.training


def test_a_teacher_beside_context_vectors_is_refused():
    with pytest.raises(InputError, match='changes predictions'):
        build('small', with_method('SWDA') | {'model.methods.teacher.type': 'ALDI'})


def lesson(name, **arguments):
    """A method's terms, with the teacher's pass and the student's last. The teacher is not the student."""
    net = build('small', lively(name) | with_method(name, **arguments))
    method = net.methods.tested
    with torch.no_grad():
        for layer in (
            method.net.roi_head.bbox_head.fc_cls,
            method.net.roi_head.bbox_head.fc_reg,
            method.net.rpn_head.rpn_reg,
        ):
            layer.weight.mul_(3)
    step = Step(net, make_views(net), net.plan(10**9)[0])
    terms = method.loss(step)
    passes = list(step._passes.values())
    teacher, student = next(p for p in passes if p.net is method.net), next(p for p in passes if p.net is net)
    assert student.truth.valid.any()
    return terms, teacher, student


def binary_cross_entropy(p, aim):
    return -(aim * p.log() + (1 - aim) * (1 - p).log())


def assert_same(net, ours, expected):
    """In value, and in the gradient of the student."""
    for key, value in expected.items():
        torch.testing.assert_close(ours[key], value, rtol=1e-4, atol=1e-6, msg=key)
    weight = net.neck.fpn_convs[0].conv.weight
    grads = (
        torch.autograd.grad(sum(terms[key] for key in expected), weight, retain_graph=True)[0]
        for terms in (ours, expected)
    )
    torch.testing.assert_close(*grads, rtol=1e-3, atol=1e-5)


def hard_errors(student):
    anchors, rois = student.anchors(student.truth), student.rois(Matched(student.truth))
    p, q = anchors.logits.sigmoid()[anchors.targets.valid], rois.logits.softmax(-1)[rois.boxes.valid]
    rpn = binary_cross_entropy(p, anchors.targets.positive[anchors.targets.valid].float())
    return p, q, rpn, -q[range(len(q)), rois.targets.labels[rois.boxes.valid]].log()


def test_adaptive_teacher_classifies_confident_boxes_and_reverses_its_discriminator():
    terms, teacher, student = lesson('AdaptiveTeacher', threshold=0.3, weight=0.5)
    assert student.truth.valid.equal(teacher.detections().scores > 0.3)
    assert not any('bbox' in key for key in terms)
    _, _, rpn, cls = hard_errors(student)
    assert_same(student.net, terms, {'loss_rpn_cls': 0.5 * rpn.mean(), 'loss_cls': 0.5 * cls.mean()})
    net = student.net
    step, expected = Step(net, make_views(net), None), 0
    for domain, label in (('source', 1), ('target', 0)):
        run = step.run(domain)
        p = net.methods.tested.discriminator(run.stages()[-1]).sigmoid()[run.on_stage(2)]
        expected += 0.1 * binary_cross_entropy(p, label).mean()
    torch.testing.assert_close(terms['loss_img'], expected)
    ours, plain = (
        torch.autograd.grad(loss, net.backbone.layer3[0].conv1.weight)[0]
        for loss in (terms['loss_img'], expected)
    )
    torch.testing.assert_close(ours, -plain)


def test_mic_weights_each_error_by_the_students_confidence_on_a_masked_image():
    terms, _, student = lesson('MIC', block=8)
    p, q, rpn, cls = hard_errors(student)
    assert_same(
        student.net, terms, {'loss_rpn_cls': (p * rpn).mean(), 'loss_cls': (q.detach().amax(1) * cls).mean()}
    )
    assert (student.net.normalise(student.view)[1].abs() < 1e-5).all(0).float().mean() == pytest.approx(
        0.5, abs=0.15
    )
    assert student.net.deploy() is student.net


def test_aldi_distils_the_teachers_outputs_at_the_students_own_anchors_and_rois():
    terms, teacher, student = lesson('ALDI')
    anchors, rois = student.anchors(student.truth), student.rois(Matched(student.truth))
    # The stock head gives [B, A * k, H, W] per level, and anchors are ordered by level, row, column and kind.
    logits, deltas = (
        torch.cat([level.permute(0, 2, 3, 1).reshape(2, -1, k) for level in levels], 1)[
            [[0], [1]], anchors.targets.index
        ]
        for levels, k in zip(teacher.net.rpn_head(teacher.maps()), (1, 4), strict=True)
    )
    theirs, used = teacher.rois(Given(rois.boxes)), rois.boxes.valid
    aim, best = theirs.logits.softmax(-1)[used], theirs.logits.argmax(-1)[used]
    apart = (rois.deltas - theirs.deltas)[used]
    expected = {
        'loss_rpn_cls': binary_cross_entropy(anchors.logits.sigmoid(), logits[..., 0].sigmoid())[
            anchors.targets.valid
        ].mean(),
        'loss_rpn_bbox': (anchors.deltas - deltas)[anchors.targets.positive].abs().mean(),
        'loss_cls': -(aim * rois.logits.softmax(-1)[used].log()).sum(1).mean(),
        'loss_bbox': sum(apart[n, label].abs().sum() for n, label in enumerate(best) if label < 3)
        / len(best),
    }
    assert_same(student.net, terms, expected)


def test_uadan_teacher_equals_its_equations(monkeypatch):
    zoom = Zoom(
        torch.full((2, 1), 1.5), torch.tensor([[4.0, 8], [20, 0]]), torch.tensor([[64.0, 90], [96, 96]])
    )
    monkeypatch.setattr(Zoom, 'draw', lambda *_: zoom)
    terms, teacher, student = lesson('UaDANTeacher', limits=(0.1, 0.3), weight=2, nesting=2)
    anchors, rois = student.anchors(student.truth), student.rois(Matched(student.truth))
    back = (rois.boxes.xyxy + torch.tensor([[[8.0, 4, 8, 4]], [[0, 20, 0, 20]]])) / 1.5
    q = teacher.rois(Given(rois.boxes._replace(xyxy=back))).logits.softmax(-1).double()
    q = (q * torch.tensor([7, 7, 7, 3])) ** 2  # the odds against the threshold
    q = (q / q.sum(-1, keepdim=True)).float()
    q[rois.targets.positive] = F.one_hot(rois.targets.labels, 4).float()[rois.targets.positive]
    trust = (1 + torch.xlogy(q, q).sum(-1) / np.log(4))[rois.boxes.valid]
    errors = -(q * rois.logits.softmax(-1).log()).sum(-1)[rois.boxes.valid]

    found, counted = teacher.detections(), anchors.targets.valid.clone()
    for n in range(2):
        unsure = zoom.boxes(found.xyxy)[0][n][found.valid[n] & (found.scores[n] <= 0.3)]
        near = (box_iou(student.rpn().anchors.flatten(0, 1)[anchors.targets.index[n]], unsure) > 0.3).any(1)
        counted[n] &= anchors.targets.positive[n] | ~near
    assert 0 < counted.sum() < anchors.targets.valid.sum() and trust.min() < 0.9
    objectness = binary_cross_entropy(anchors.logits.sigmoid(), anchors.targets.positive.float())[counted]
    assert_same(
        student.net,
        terms,
        {'loss_cls': 2 * (trust * errors).sum() / trust.sum(), 'loss_rpn_cls': 2 * objectness.mean()},
    )


@pytest.mark.parametrize('anchored', [True, False])
def test_a_threshold_is_the_weighted_mean_score_and_an_anchored_class_cannot_fade(anchored):
    thresholds = Thresholds(3, (0.1, 0.9), anchored)
    common = 0.95, 0.91, 0.85, 0.45, 0.25, 0.15
    assert passing(thresholds, range(1, 6), common, (0.85, 0.81, 0.65, 0.55)) == [3, 2, 0]
    assert anchored or thresholds.levels[0] == pytest.approx(np.average(common, weights=common))
    assert passing(thresholds, range(6, 90), common, (0.25, 0.19, 0.15, 0.11)) == [3, 2 * anchored, 0]


def passing(thresholds, turns, first, second, source=(0,)):
    labels = torch.tensor([[0] * len(first) + [1] * len(second)])
    found = Boxes(torch.zeros(*labels.shape, 4), labels, torch.tensor([[*first, *second]]), labels >= 0)
    truth = Boxes(None, torch.tensor([source]), None, torch.ones(1, len(source), dtype=torch.bool))
    for turn in turns:
        thresholds(found, truth), thresholds.turn(turn)
    return labels[thresholds(found, truth).valid].bincount(minlength=3).tolist()


@pytest.mark.parametrize(
    ('source', 'later', 'passed'),
    [
        ((0,), (0.91, 0.61, 0.51, 0.41, 0.31), 1),  # the weighted mean is 0.63
        ((0, 0, 1), (0.91, 0.61, 0.51, 0.41, 0.31), 2),  # a third of the 8.2 objects is 2.7
        ((1,), (0.91, 0.61, 0.51, 0.41, 0.31), 4),  # one and a half times their sum is 4.1
        ((1,), (0.21, 0.19, 0.17, 0.15, 0.13), 1),
    ],
)
def test_a_class_grows_to_its_source_share_only_as_far_as_its_scores_allow(source, later, passed):
    thresholds, sure = Thresholds(3, (0.1, 0.9), True), (0.99,) * 8
    assert passing(thresholds, range(1, 6), sure, (0.31,), source) == [8, 0, 0]
    assert passing(thresholds, range(6, 90), sure, later, source) == [8, passed, 0]


def test_doubtful_boxes_beside_sure_ones_never_become_pseudo_labels():
    thresholds, sure = Thresholds(3, (0.1, 0.9), True), (0.99,) * 4
    assert passing(thresholds, range(1, 6), (*sure, 0.31, 0.21, 0.11), ()) == [4, 0, 0]
    assert passing(thresholds, range(6, 90), (*sure, 0.61, 0.51, 0.41, 0.31, 0.21), ()) == [4, 0, 0]


def test_a_part_of_a_pseudo_label_is_background_unless_it_looks_like_another_class():
    xyxy = torch.tensor([[[0.0, 0, 20, 20], [2, 2, 8, 8], [2, 2, 8, 8], [15, 0, 35, 20], [0, 0, 60, 60]]])
    rois = Boxes(xyxy, torch.tensor([[1, 2, 2, 2, 2]]), torch.ones(1, 5), torch.ones(1, 5, dtype=torch.bool))
    logits = torch.tensor([[[0.0, 2, 0]] * 2 + [[2.0, 0, 0]] + [[0.0, 2, 0]] * 2])
    aim, trust = aims(rois, logits, Boxes(*(field[:, :1] for field in rois)), 0.7)
    assert (aim.argmax(-1).tolist(), (trust == 1).tolist()) == (
        [[1, 2, 0, 1, 2]],
        [[True, True, False, False, True]],
    )


def test_haze_is_the_partners_light_without_its_detail(draws):
    view, others = make_view([(96, 128)], None), torch.zeros(1, 3, 64, 64)
    others[..., :16, :32:2] = 200  # stripes in the upper half of an image of 32x32
    hazy = appearance.haze(planes(view), view.sizes, others, torch.tensor([[32.0, 32]]), 0.8, 1)
    light = (hazy - 0.2 * planes(view)) / 0.8
    assert (light[..., :36, 16:112] - 100).abs().max() < 5 and light[..., 60:, :].abs().max() < 0.01


def test_sada_gives_each_level_its_own_discriminators():
    net = build(
        'small',
        with_method('SADA', image_hidden=8, instance_hidden=8)
        | {'model.train_cfg.rcnn.sampler.num': 64, 'model.roi_head.bbox_roi_extractor.finest_scale': 20},
    )
    method = net.methods.tested.eval()
    with torch.no_grad():
        for head, logit in zip([*method.image_heads, *method.instance_heads], (1, -2, 0.5, 3), strict=True):
            head[-2].weight.zero_(), head[-2].bias.fill_(logit)
    step = Step(net, make_views(net), None)
    terms, runs = method.loss(step), [step.run('source'), step.run('target')]
    image, instance, apart = [[], []], [], []
    for label, run, pick in zip((1, 0), runs, (Matched(runs[0].truth), Random(64)), strict=True):
        for level, cells in enumerate(run.on_image().split(run.pyramid().counts, 1)):
            image[level] += [binary_cross_entropy(torch.tensor([1.0, -2])[level].sigmoid(), label)] * int(
                cells.sum()
            )
        boxes = run.rois(pick).boxes
        levels = net.roi_head.bbox_roi_extractor.map_roi_levels(F.pad(boxes.xyxy[boxes.valid], (1, 0)), 2)
        instance += binary_cross_entropy(own := torch.tensor([0.5, 3])[levels].sigmoid(), label)
        apart += (torch.tensor([1.0, -2])[levels].sigmoid() - own).abs()
        assert set(levels.tolist()) == {0, 1}
    expected = np.mean([np.mean(own) for own in image]), np.mean(instance), np.mean(apart)
    assert [terms[key].item() for key in ('loss_img', 'loss_ins', 'loss_cst')] == pytest.approx(
        expected, rel=1e-3
    )


def test_the_strong_views_can_be_narrowed_by_options():
    options = {f'model.methods.{name}.hue': 0 for name in ('strong', 'teacher')}
    load_config('uadan_teacher/preset_cpu', options)
    assert build('small', with_method('UaDANTeacher', hue=0)).methods.tested.look.hue == 0
    with pytest.raises(InputError, match="Did you mean 'hue'"):
        load_config('uadan_teacher/preset_cpu', {'model.methods.strong.hues': 0})


def test_the_controls_read_only_their_own_labels(pair):
    adapt(pair, 'control', method='strong_source', iters=12)
    adapt(pair, 'elsewhere', method='strong_source', iters=12, target=pair / 'val')
    adapt(pair, 'oracle', method='strong_oracle', iters=12, target=pair / 'target.json')
    assert (same_weights('control', 'elsewhere'), same_weights('control', 'oracle')) == (True, False)
    delivered, state = (
        read_weights(f'control/{file}')['state_dict'] for file in ('model.safetensors', 'iter_12.pth')
    )
    key = 'rpn_head.rpn_cls.weight'
    assert delivered[key].equal(state[f'methods.average.net.{key}']) and not delivered[key].equal(state[key])
