"""UaDAN against its equations, written again with probabilities, loops and stock modules."""

import math

import pytest
import torch
from detectors import CLASSES, build, make_views, with_method
from torchvision.ops import roi_align

from mmda.methods.uadan import detection_entropy, proposal_entropy
from mmda.models.passes import Matched, Random, Step
from mmda.structures import Phase


def test_entropies_have_their_textbook_values():
    p = torch.tensor([[0.5, 0.5], [0.9, 0.5], [0.01, 0.9]])
    assert proposal_entropy(p.logit()).tolist() == pytest.approx([1, 0.46900, 0.08079], abs=1e-5)
    q = torch.tensor([0.99] + [0.01 / 8] * 8)
    assert detection_entropy(q.log()).item() / math.log(9) == pytest.approx(0.03495, abs=1e-5)


def test_saturated_logits_give_zero_entropy():
    logits = torch.tensor([[3e4, -3e4]])
    assert proposal_entropy(logits) == detection_entropy(logits) == 0


def stock_pass(net, view, boxes):
    """Per level the map, entropy and real cells, and per RoI the vector, probabilities and mean entropy."""
    maps = net.extract_feat(net.normalise(view))
    strides = [stride for stride, _ in net.rpn_head.prior_generator.strides]
    levels = []
    for level, logits, stride in zip(maps, net.rpn_head(maps)[0], strides, strict=True):
        p = logits.detach().double().sigmoid()
        entropy = (-p * p.log2() - (1 - p) * (1 - p).log2()).amin(1).float()
        real = torch.zeros_like(entropy, dtype=torch.bool)
        for image, (height, width) in enumerate(view.sizes.tolist()):
            real[image, : math.ceil(height / stride), : math.ceil(width / stride)] = True
        levels.append((level, entropy, real))

    rois = torch.cat([boxes.valid.nonzero()[:, :1], boxes.xyxy[boxes.valid]], 1)
    seen = []
    hook = net.roi_head.bbox_head.fc_cls.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    q = net.roi_head._bbox_forward(maps, rois)['cls_score'].detach().softmax(1)
    hook.remove()
    extractor = net.roi_head.bbox_roi_extractor
    under = [
        roi_align(levels[level][1][:, None], roi[None], 1, 1 / strides[level], aligned=True).item()
        for roi, level in zip(rois, extractor.map_roi_levels(rois, extractor.num_inputs), strict=True)
    ]
    return levels, seen[0], q, torch.tensor(under)


def cross_entropy(logits, is_source):
    p = logits.double().sigmoid()
    return -(p if is_source else 1 - p).log()


def reference(method, source, target, weighting):
    peak = max(entropy[real].max() for side in (source, target) for _, entropy, real in side[0])
    image_losses = []
    for pair in zip(source[0], target[0], strict=True):
        terms = []
        for is_source, (level, entropy, real) in zip((True, False), pair, strict=True):
            weight = (entropy[real] + peak) / 2 if weighting == 'code' else entropy[real]
            terms.append(
                weight * cross_entropy(method.image_head(level.permute(0, 2, 3, 1)[real]), is_source)
            )
        image_losses.append(torch.cat(terms).mean())

    weights = [-(q * q.log()).sum(1) for q in (source[2], target[2])]
    if weighting == 'code':
        weights[1] = (10 * weights[1] / math.log(CLASSES + 1)).clamp(max=1)
        weights[0] = weights[1].mean()
    terms = [
        (side[3] < method.xi) * weight * cross_entropy(method.instance_head(side[1]), side is source)
        for side, weight in zip((source, target), weights, strict=True)
    ]
    return 0.7 * sum(image_losses) / len(image_losses), 0.4 * torch.cat(terms).mean()


@pytest.mark.parametrize('weighting', ['code', 'paper'])
@pytest.mark.parametrize('form', ['c4', 'fpn'])
def test_losses_and_reversed_gradients_equal_the_equations(form, weighting):
    net = build(form, with_method('UaDAN', weighting=weighting, image_weight=0.7, instance_weight=0.4))
    method, views = net.methods['tested'], make_views(net)
    method.eval()  # no dropout
    with torch.no_grad():
        net.roi_head.bbox_head.fc_cls.bias[-1] = (
            5  # so that some RoIs are sure, and their weight is not capped
        )
        for parameter in method.image_head.parameters():
            parameter.mul_(30)
    step = Step(net, views, Phase('train', ()))
    picks = {'source': Matched(views['source'].truth), 'target': Random(12)}
    source, target = (stock_pass(net, views[d], step.run(d).rois(pick).boxes) for d, pick in picks.items())
    under = torch.cat([source[3], target[3]]).unique()
    method.xi = under[len(under) // 2 :][:2].mean().item()  # a gate that is half open

    ours = method.loss(step)
    image_loss, instance_loss = reference(method, source, target, weighting)
    assert ours['loss_img'].item() == pytest.approx(image_loss.item(), rel=1e-4)
    assert ours['loss_ins'].item() == pytest.approx(instance_loss.item(), rel=1e-4)
    assert 0.3 < ours['gate_open'] < 0.7
    assert ours['gate_open'].item() == pytest.approx(
        (torch.cat([source[3], target[3]]) < method.xi).float().mean()
    )

    named = {name: p for name, p in net.named_parameters() if p.requires_grad}
    grads = (
        torch.autograd.grad(loss, list(named.values()), allow_unused=True)
        for loss in (ours['loss_img'] + ours['loss_ins'], image_loss + instance_loss)
    )
    for name, grad, plain in zip(named, *grads, strict=True):
        if name.startswith('rpn_head') or 'fc_cls' in name or 'fc_reg' in name:
            assert grad is None, name  # the entropy weights pass no gradient
        else:  # discriminators descend; the detector ascends at a tenth
            expected = plain if name.startswith('methods') else -0.1 * plain
            assert (grad - expected).norm() <= 5e-3 * expected.norm() > 0, name


def test_the_ramp_scales_the_reversed_gradient():
    net = build('small', with_method('UaDAN', reversal=0.5, ramp=0.4))
    strengths = []
    for done in (0, 20, 40, 100):
        net.update(done, 100)
        x = torch.ones((), requires_grad=True)
        strengths.append(torch.autograd.grad(net.methods['tested'].reverse(x), x)[0].item())
    assert strengths == [0, -0.25, -0.5, -0.5]
