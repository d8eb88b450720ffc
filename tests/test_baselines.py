"""Each baseline's losses and gradients against its equations, written again with loops and probabilities."""

import itertools
import math

import pytest
import torch
import torch.nn.functional as F
from detectors import CLASSES, build, make_views, with_method
from torchvision.ops import box_iou, roi_align

from mmda.models.passes import Given, Matched, Random, Step, Top
from mmda.structures import Phase

DOMAINS = 'source', 'target'


def started(name, form='small', **arguments):
    """A method without dropout or batch statistics, whose outputs are far from even, and a step for it."""
    net = build(form, with_method(name, **arguments))
    method = net.methods['tested'].eval()
    with torch.no_grad():
        for module in method.modules():
            if isinstance(module, torch.nn.Linear | torch.nn.Conv2d):
                torch.nn.init.kaiming_normal_(module.weight, a=2)
    return net, method, Step(net, make_views(net), Phase('train', ()))


def scaled(x, factor):
    """``x`` itself, with its gradient multiplied by ``factor``."""
    return factor * x + (1 - factor) * x.detach()


def real_cells(maps, view, stride):
    """Per image, the [cells, C] of ``maps`` that are not padding."""
    cropped = (
        m[:, : math.ceil(h / stride), : math.ceil(w / stride)]
        for m, (h, w) in zip(maps, view.sizes.tolist(), strict=True)
    )
    return [m.flatten(1).T for m in cropped]


def own_probability(logits, domain):
    p = logits.double().sigmoid()
    return p if domain == 'source' else 1 - p


def rois_of(step, target_pick):
    source, target = map(step.run, DOMAINS)
    return {'source': source.rois(Matched(source.truth)), 'target': target.rois(target_pick)}


def assert_same(net, ours, expected):
    assert {key for key in ours if key.startswith('loss')} == expected.keys()
    parameters = {name: p for name, p in net.named_parameters() if p.requires_grad}
    for key, value in expected.items():
        assert ours[key].item() == pytest.approx(value.item(), rel=1e-3), key
        grads = [
            torch.autograd.grad(loss, list(parameters.values()), retain_graph=True, materialize_grads=True)
            for loss in (ours[key], value)
        ]
        assert any(
            grad.any() for name, grad in zip(parameters, grads[0], strict=True) if 'backbone' in name
        ), key
        for name, our, their in zip(parameters, *grads, strict=True):
            assert (our - their).norm() <= 5e-3 * their.norm() + 1e-6, (
                key,
                name,
            )  # some are 0 but for rounding


def test_da_faster():
    net, method, step = started('DAFaster', image_weight=0.7, instance_weight=0.4)
    rois, levels, instances, apart = rois_of(step, Random(12)), [[], []], [], []
    for domain in DOMAINS:
        run = step.run(domain)
        cells = [
            real_cells(level, run.view, stride) for level, stride in zip(run.maps(), (8, 16), strict=True)
        ]
        for errors, level in zip(levels, cells, strict=True):
            errors.append(-own_probability(method.image_head(scaled(torch.cat(level), -0.1)), domain).log())
        for image, (vectors, valid) in enumerate(
            zip(rois[domain].vectors, rois[domain].boxes.valid, strict=True)
        ):
            instances.append(
                -own_probability(method.instance_head(scaled(vectors[valid], -0.1)), domain).log()
            )
            of_image = (
                method.image_head(scaled(torch.cat([level[image] for level in cells]), 0.1)).sigmoid().mean()
            )
            apart.append((of_image - method.instance_head(scaled(vectors[valid], 0.1)).sigmoid()).abs())
    expected = {
        'loss_img': 0.7 * sum(torch.cat(errors).mean() for errors in levels) / 2,
        'loss_ins': 0.4 * torch.cat(instances).mean(),
        'loss_cst': 0.1 * torch.cat(apart).mean(),
    }
    assert_same(net, method.loss(step), expected)


def swda_losses(method, step):
    local, weak = 0, 0
    for label, domain in enumerate(DOMAINS):
        run = step.run(domain)
        cells = torch.cat(real_cells(scaled(run.stages()[0], -1), run.view, 4))
        local += (
            1 - own_probability(method.local_head(method.local_body(cells)), domain)
        ).square().mean() / 2
        p = method.global_head(method.global_body(scaled(run.stages()[2], -1)).mean((2, 3))).softmax(1)[
            :, label
        ]
        weak += (-((1 - p) ** 5) * p.log()).mean() / 2
    return {'loss_local': method.weight * local, 'loss_global': method.weight * weak}


def context_of(method, run):
    whole = method.global_body(run.stages()[2].detach()).mean((2, 3))
    local = [method.local_body(cells).mean(0) for cells in real_cells(run.stages()[0].detach(), run.view, 4)]
    return torch.cat([whole, torch.stack(local)], 1)


def test_swda():
    net, method, step = started('SWDA', weight=0.3)
    assert_same(net, method.loss(step), swda_losses(method, step))


def test_swdas_offsets_equal_concatenating_the_context():
    net, method, step = started('SWDA')
    run, head = step.run('source'), net.roi_head.bbox_head
    rois = run.rois(Top(5))
    joined = torch.cat([rois.vectors, context_of(method, run)[:, None].expand(-1, 5, -1)], -1)
    for ours, layer, extra in (
        (rois.logits, head.fc_cls, method.context_logits),
        (rois.deltas, head.fc_reg, method.context_deltas),
    ):
        expected = F.linear(joined, torch.cat([layer.weight, extra.weight], 1), layer.bias)
        assert_same(net, {'loss': ours.square().sum()}, {'loss': expected.square().sum()})


def test_crda():
    net, method, step = started('CRDA', target_rois=9)
    rois, presence, instance = rois_of(step, Top(9)), {}, 0
    for domain in DOMAINS:
        run = step.run(domain)
        means = torch.stack([cells.mean(0) for cells in real_cells(run.stages()[2], run.view, 16)])
        presence[domain], errors = method.image_classifier(means).sigmoid(), []
        for image, slot in rois[domain].boxes.valid.nonzero():
            q = rois[domain].logits[image, slot].softmax(0)
            label, weight = int(q.argmax()), 1
            if domain == 'target' and label < CLASSES:
                weight = math.exp(abs(presence[domain][image, label].item() - q[label].item()))
            vector = torch.cat(
                [scaled(rois[domain].vectors[image, slot], -0.1), context_of(method, run)[image].detach()]
            )
            errors.append(-weight * own_probability(method.instance_head(vector[None]), domain).log())
        instance += torch.cat(errors).mean()
    truth = step.run('source').truth
    present = torch.tensor(
        [
            [float(c in labels[valid]) for c in range(CLASSES)]
            for labels, valid in zip(truth.labels, truth.valid, strict=True)
        ]
    )
    expected = {'loss_icr': F.binary_cross_entropy(presence['source'], present), 'loss_ins': 0.1 * instance}
    ours = method.loss(step)
    assert ours['ccr_weight'] > 1
    assert_same(net, ours, expected | swda_losses(method, step))


def test_cfas_attention():
    net, method, step = started('CFAAttention', weight=0.5)
    errors = {1: [], 2: []}
    for domain in DOMAINS:
        run = step.run(domain)
        strength = net.rpn_head.rpn_conv(run.maps()[1]).relu().mean(1, keepdim=True).sigmoid().detach()
        looks = torch.zeros_like(strength)
        for image, (height, width) in enumerate((run.view.sizes / 16).ceil().int().tolist()):
            own = strength[image, :, :height, :width]
            looks[image, :, :height, :width] = own * (own > own.mean())
        for head, stage in zip(method.heads, errors, strict=True):
            maps = scaled(run.stages()[stage], -0.1)
            weights = 1 + F.interpolate(looks, maps.shape[2:], mode='bilinear')
            weights, cells = (torch.cat(real_cells(x, run.view, 4 << stage)) for x in (weights, maps))
            errors[stage].append(-weights[:, 0] * own_probability(head(cells), domain).log())
    assert_same(
        net,
        method.loss(step),
        {f'loss_c{stage + 2}': 0.5 * torch.cat(e).mean() for stage, e in errors.items()},
    )


def test_cfas_prototypes_over_two_steps():
    net, method, _ = started('CFAPrototypes', threshold=0.0)
    running = {}
    for seed in (0, 3):
        step = Step(net, make_views(net, counts=(4, 4), seed=seed), Phase('train', ()))
        truth, target = step.run('source').truth, step.run('target').rois(Top(12))
        members = {
            'source': (step.run('source').rois(Given(truth)).vectors[truth.valid], truth.labels[truth.valid]),
            'target': (
                target.vectors[target.boxes.valid],
                target.logits[target.boxes.valid][:, :-1].argmax(1),
            ),
        }
        running = {key: value.detach() for key, value in running.items()}
        for domain, (vectors, labels) in members.items():
            for label in labels.unique().tolist():
                new = vectors[labels == label].mean(0)
                old = running.get((domain, label), new.detach())
                share = (
                    ((new @ old / new.norm() / old.norm()).item() + 1) / 2
                    if (domain, label) in running
                    else 1
                )
                running[domain, label] = share * new + (1 - share) * old
        shared = [c for c in range(CLASSES) if ('source', c) in running and ('target', c) in running]
        expected = 0.01 * sum((running['source', c] - running['target', c]).square().sum() for c in shared)
        assert_same(net, method.loss(step), {'loss_psa': expected})


def test_gpa():
    net, method, step = started('GPA', 'c4', target_rois=9, roi_weight=0.7, rpn_weight=0.4, margin=3.0)
    centres = {}
    for domain, rois in rois_of(step, Top(9)).items():
        valid = rois.boxes.valid
        boxes = [xyxy[used] for xyxy, used in zip(rois.boxes.xyxy, valid, strict=True)]
        graph = torch.block_diag(*(box_iou(own, own) for own in boxes))
        pooled = (
            roi_align(step.run(domain).maps()[0], boxes, 7, 1 / 16, aligned=True)
            .permute(0, 2, 3, 1)
            .flatten(1)
        )
        objectness = rois.boxes.scores[valid]
        for stage, features, probabilities in (
            ('roi', method.embed_roi(rois.vectors[valid]), rois.logits[valid].softmax(1)),
            ('rpn', method.embed_rpn(pooled), torch.stack([1 - objectness, objectness], 1)),
        ):  # propagate over the graph, then merge: the step that the method does in closed form
            centres[stage, domain] = [
                (graph @ (p[:, None] * features)).sum(0) / (graph @ p).sum() for p in probabilities.T
            ]
    expected = {}
    for stage, weight in (('roi', 0.7), ('rpn', 0.4)):
        source, target = (centres[stage, domain] for domain in DOMAINS)
        expected[f'loss_{stage}_intra'] = weight * sum(map(F.mse_loss, source, target)) / len(source)
        gaps = [
            3 - F.mse_loss(first[i], second[j]).sqrt()
            for i, j in itertools.combinations(range(len(source)), 2)
            for first, second in itertools.product((source, target), repeat=2)
        ]
        expected[f'loss_{stage}_inter'] = (
            weight * sum((gap / 3) ** 2 * gap.relu() ** 2 for gap in gaps) / len(gaps)
        )
    assert_same(net, method.loss(step), expected)


def test_uadan_without_weights_or_gate_is_da_faster_without_consistency():
    _, method, step = started('UaDAN', weighting='none', xi=2)
    plain = started('DAFaster')[1]
    plain.load_state_dict(method.state_dict(), strict=False)
    ours, theirs = method.loss(step), plain.loss(step)
    assert [ours[key].item() for key in ('loss_img', 'loss_ins')] == pytest.approx(
        [theirs[key].item() for key in ('loss_img', 'loss_ins')]
    )
