"""MCD against plain torch, in each of its forms."""

import copy
import statistics

import pytest
import torch
import torch.nn.functional as F
from detectors import MODELS, build, make_views, with_method
from labellers import LABELLERS, build_labeller, make_labelled
from torch import nn

import mmda
from mmda.engine.gradients import Gradients
from mmda.engine.optimiser import build_fused
from mmda.engine.updater import Updater
from mmda.errors import InputError
from mmda.models.passes import Matched, Step, Top
from mmda.structures import Batch

SGD = {'type': 'SGD', 'lr': 0.05, 'momentum': 0.9, 'weight_decay': 0.01}


class Plain:
    """The paper's updates with three optimisers, on copies of a small labeller's layers."""

    def __init__(self, net, views, balance):
        self.g = copy.deepcopy(net.backbone)
        self.f = [copy.deepcopy(nn.Sequential(own.hidden, own.out)) for own in net.classifiers]
        options = {key: value for key, value in SGD.items() if key != 'type'}
        self.for_g, *self.for_f = (torch.optim.SGD(m.parameters(), **options) for m in (self.g, *self.f))
        self.xs, self.xt = (views[d].inputs.permute(0, 3, 1, 2) / 127.5 - 1 for d in ('source', 'target'))
        self.ys, self.balance = views['source'].labels.long(), balance

    def terms(self):
        source, target = self.g(self.xs), self.g(self.xt)
        p1, p2 = (F.softmax(f(target), 1) for f in self.f)
        spread = sum(-torch.log(p.mean(0) + 1e-6).mean() for p in (p1, p2))
        supervised = sum(F.cross_entropy(f(source), self.ys) for f in self.f) + self.balance * spread
        return supervised, (p1 - p2).abs().mean()

    def fill(self, loss, modules):
        parameters = [p for module in modules for p in module.parameters()]
        for p, grad in zip(parameters, torch.autograd.grad(loss, parameters, retain_graph=True), strict=True):
            p.grad = grad

    def update(self, loss, generator, classifiers):
        self.fill(loss, [self.g, *self.f])
        for optimiser in [self.for_g] * generator + self.for_f * classifiers:
            optimiser.step()

    def cycle(self, steps, repeats):
        if steps == 'one':
            supervised, d = self.terms()
            self.fill(supervised + d, [self.g])
            self.fill(supervised - d, self.f)
            for optimiser in (self.for_g, *self.for_f):
                optimiser.step()
            return
        self.update(self.terms()[0], True, True)
        if 'B' in steps:
            supervised, d = self.terms()
            self.update(supervised - d, False, True)
        for _ in range(repeats):
            self.update(self.terms()[1], True, False)


@pytest.mark.parametrize(
    ('steps', 'balance'), [('ABC', 0), ('ABC', 0.3), ('AC', 0), ('one', 0), ('one', 0.3)]
)
def test_whole_cycles_equal_plain_torch(steps, balance):
    net = build_labeller(
        'mcd/mnist_to_usps',
        {
            'model.head.layers': [('fc', 768, 100)],  # without dropout
            'model.methods.mcd.steps': steps,
            'model.methods.mcd.repeats': 3,
            'model.methods.mcd.balance_weight': balance,
        },
    ).double()
    views = make_labelled(net, batch=12)
    views = {domain: view._replace(inputs=view.inputs.double()) for domain, view in views.items()}
    plain, start = Plain(net, views, balance), copy.deepcopy(net)
    updater = Updater(net, build_fused(net, {'optimizer': SGD}))
    for iteration in range(2):
        updater([Batch(views, [])], iteration).read()
        plain.cycle(steps, 3)
    theirs = [p for module in (plain.g, *plain.f) for p in module.parameters()]
    for ours, expected, before in zip(net.parameters(), theirs, start.parameters(), strict=True):
        assert (ours - expected).norm() < 1e-3 * (expected - before).norm()


@pytest.mark.parametrize('form', [*LABELLERS, 'detection'])
@pytest.mark.parametrize(
    'optimizer', [SGD | {'lr': 1e-3}, {'type': 'Adam', 'lr': 1e-4, 'weight_decay': 0.01}]
)
def test_a_step_leaves_the_bits_of_what_it_does_not_own(form, optimizer, monkeypatch):
    if form == 'detection':
        net = build('small', with_method('DetectorMCD', steps='ABC'))
        views = make_views(net)
    else:
        net = build_labeller(LABELLERS[form])
        views = make_labelled(net)
    updater, (a, b, c, *_) = Updater(net, build_fused(net, {'optimizer': optimizer})), net.plan(0)

    def moved_by(phase):
        before = copy.deepcopy(dict(net.named_parameters()))
        monkeypatch.setattr(net, 'plan', lambda _: (phase,))
        updater([Batch(views, [])], 0).read()
        return {name for name, p in net.named_parameters() if not p.equal(before[name])}

    everything = moved_by(a)
    classifiers = {
        n for n in everything if any(word in n for word in ('classifiers', 'fc_cls', 'difference'))
    }
    source_only = {name for name in everything if 'rpn_head' in name or 'fc_reg' in name}
    assert moved_by(b) == classifiers != set()
    assert moved_by(c) == everything - classifiers - source_only != set()


def test_the_detectors_form_equals_two_separate_heads():
    net = build('small', with_method('DetectorMCD', weight=0.7, target_rois=9))
    with torch.no_grad():
        net.methods.tested.difference.weight.mul_(10)
    views, (phase,) = make_views(net), net.plan(0)
    torch.manual_seed(0)
    (ours := Gradients(net, phase))(views)
    logged = dict(zip(ours.keys, ours.scalars.tolist(), strict=True))

    torch.manual_seed(0)
    step, mean, difference = (
        Step(net, views, phase),
        net.roi_head.bbox_head.fc_cls,
        net.methods.tested.difference,
    )
    boxes = sum(value for key, value in net.methods.det.loss(step).items() if key != 'loss_cls')
    source, target = step.run('source').rois(Matched(views['source'].truth)), step.run('target').rois(Top(9))
    heads = [(mean.weight + s * difference.weight, mean.bias + s * difference.bias) for s in (1, -1)]
    used = source.targets.valid
    classes = (
        sum(F.cross_entropy(F.linear(source.vectors[used], *h), source.targets.labels[used]) for h in heads)
        / 2
    )
    p1, p2 = (F.linear(target.vectors[target.boxes.valid], *head).softmax(1) for head in heads)
    weights = (1 - (p1[:, -1] + p2[:, -1]) / 2).detach()
    d = (weights * (p1 - p2).abs().mean(1)).sum() / weights.sum()

    assert logged['det.loss_cls'] + logged['tested.loss_pair'] == pytest.approx(classes.item(), rel=1e-4)
    assert logged['tested.discrepancy'] == pytest.approx(d.item(), rel=1e-4)
    assert logged['tested.foreground'] == pytest.approx(weights.mean().item(), rel=1e-4)
    shared = net.roi_head.bbox_head.shared_fcs[0].weight
    for parameter, sign in ((shared, 1), (mean.weight, -1), (difference.weight, -1)):
        (expected,) = torch.autograd.grad(boxes + classes + sign * 0.7 * d, parameter, retain_graph=True)
        torch.testing.assert_close(ours.slots[parameter], expected, atol=1e-5, rtol=1e-3)


def test_a_method_of_another_task_is_refused():
    with pytest.raises(InputError, match='not for detection'):
        build('small', with_method('MCD'))
    with pytest.raises(InputError, match="must be 'ABC'"):
        MODELS.build({'type': 'MCD', 'steps': 'abc'})


def test_on_two_moons_the_full_method_beats_both_controls():
    means = {}
    for config in ('source_only/two_moons', 'mcd/two_moons_no_b', 'mcd/two_moons'):
        runs = [
            mmda.train(config, f'{config}/seed_{n}', cfg_options={'randomness.seed': n}) for n in range(3)
        ]
        means[config] = statistics.mean(run.metrics['accuracy'] for run in runs)
    full = means.pop('mcd/two_moons')
    assert full > max(means.values())
    figures = mmda.analyze([f'{config}/seed_0' for config in (*means, 'mcd/two_moons')], 'figures').figures
    assert [figure.name for figure in figures] == ['discrepancy.png', 'boundaries.png']
