"""What every registered method must do for the fast path to be right. Registering one enrols it here."""

import copy
import inspect
from functools import partial

import pytest
import torch
from detectors import FORMS, METHODS, MODELS, build, lively, make_view, make_views, with_method
from labellers import LABELLERS, build_labeller, make_labelled
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from mmda.engine.capture import Graphs
from mmda.engine.gradients import Gradients
from mmda.engine.optimiser import build_fused
from mmda.engine.updater import Updater
from mmda.errors import InputError
from mmda.models.method import Method
from mmda.structures import Batch

NOT_ALIGNING = 'ALDI', 'MIC', 'StrongCopy', 'UaDANTeacher'
every_method = pytest.mark.parametrize('name', METHODS)


def on_forms(*forms):
    """Every method on those forms of detector, UaDAN on all of them, and MCD on each labeller."""
    detectors = [(form, name) for form in FORMS for name in METHODS if form in forms or name == 'UaDAN']
    return pytest.mark.parametrize(('form', 'name'), [*detectors, *((form, 'MCD') for form in LABELLERS)])


def model_of(form, name):
    if form in LABELLERS:
        return build_labeller(LABELLERS[form], {'model.methods.mcd': None, 'model.methods.tested.type': name})
    return build(form, lively(name))


def views_for(net, seed=0, **source):
    return make_views(net, seed=seed, **source) if net.task == 'detection' else make_labelled(net, seed=seed)


class NoHost(TorchDispatchMode):
    """With the model on fake meta tensors, any CPU tensor or masked write would be a sync on a GPU."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if 'index_put' in str(func) and any(i is not None and i.dtype == torch.bool for i in args[1]):
            raise RuntimeError('a masked write')
        result = func(*args, **(kwargs or {}))
        for leaf in tree_leaves((args, kwargs, result)):
            if isinstance(leaf, torch.Tensor) and leaf.device.type == 'cpu' and leaf.ndim:
                raise RuntimeError(f'a host tensor in {func}')
        return result


class NoLists(TorchFunctionMode):
    """Python lists become tensors on the meta device without a dispatch, but on a GPU through a copy."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name = getattr(func, '__name__', '')
        indices = args[1] if name in ('__getitem__', '__setitem__') else ()
        listed = any(
            isinstance(index, list) for index in (indices if isinstance(indices, tuple) else [indices])
        )
        if listed or name in ('tensor', 'new_tensor', 'as_tensor'):
            raise RuntimeError(f'host values in {name}')
        return func(*args, **(kwargs or {}))


def run_without_host(net):
    views = tree_map_only(torch.Tensor, lambda t: t.to('meta'), views_for(net))
    torch.nn.Module.to(net, 'meta')
    with FakeTensorMode(allow_non_fake_inputs=True) as fake, NoHost(), NoLists():
        views = tree_map_only(torch.Tensor, fake.from_tensor, views)
        for phase in net.plan(10**9):
            gradients = Gradients(net, phase)
            gradients(views)
    return gradients


@on_forms('c4', 'small')
def test_a_step_never_reads_the_host(form, name):
    gradients = run_without_host(model_of(form, name))
    assert any(key.startswith('tested.loss') for key in gradients.keys)


class Planted(Method):
    def __init__(self, fault):
        super().__init__()
        self.fault, self.weight = fault, 1.0

    def update(self, net, done, total):
        self.weight = done / total

    def loss(self, step):
        return {'loss': self.weight * self.fault(step.run('source').maps()[0].flatten(1).clone()).mean()}


def masked_write(x):
    x[x > 0] = x.mean()
    return x


@pytest.mark.parametrize(
    'fault',
    [
        lambda x: x * x.max().item(),
        lambda x: x[x > 0],
        lambda x: x if x.sum() > 0 else -x,
        lambda x: x.cpu(),
        lambda x: x * torch.rand(x.shape).to(x.device),
        lambda x: x[:, :2] * x.new_tensor([1, 2]),
        lambda x: x[:, [0, 2]],
        masked_write,
    ],
)
def test_the_sync_test_catches_planted_faults(fault):
    net = build('small')
    net.methods['planted'] = Planted(lambda x: x)
    run_without_host(net)
    net.methods['planted'].fault = fault
    with pytest.raises(RuntimeError):
        run_without_host(net)


def outcome(gradients):
    return torch.cat([gradients.flat, *(buffer.flatten() for buffer in gradients.model.methods.buffers())])


class Recording(TorchDispatchMode):
    """Like a CUDA graph, it runs the same kernels again on the same inputs, with none of the Python."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        self.calls.append((func, args, kwargs or {}, result))
        return result

    @torch.no_grad()
    def replay(self):
        again = {}
        for func, args, kwargs, result in self.calls:
            args, kwargs = tree_map_only(torch.Tensor, lambda t: again.get(id(t), t), (args, kwargs))
            again.update(zip(map(id, tree_leaves(result)), tree_leaves(func(*args, **kwargs)), strict=True))


def replayed_and_eager(net):
    """Record a step, then move the weights and the methods on, and run new data both ways."""
    for phase in net.plan(10**9):
        gradients = Gradients(net, phase)
        static = views_for(net)
        gradients(static)
        with Recording() as recording:
            gradients(static)
        net.update(60, 100)
        with torch.no_grad():
            for parameter in net.trained_by(phase):
                parameter.mul_(0.98)
        fresh = views_for(net, sizes=((80, 128), (96, 75)), counts=(0, 4), seed=5)
        for old, new in zip(tree_leaves(static), tree_leaves(fresh), strict=True):
            if old is not None:
                old.copy_(new)
        before = copy.deepcopy(net.methods.state_dict())
        torch.manual_seed(1)
        recording.replay()
        replayed = outcome(gradients)
        net.methods.load_state_dict(before)
        torch.manual_seed(1)
        gradients(fresh)
        yield replayed, outcome(gradients)


@on_forms('small')
def test_a_replayed_step_equals_an_eager_one(form, name):
    for replayed, eager in replayed_and_eager(model_of(form, name)):
        assert eager.abs().max() > 0
        torch.testing.assert_close(replayed, eager)


def test_the_replay_test_catches_stale_state():
    net = build('small')
    net.methods['planted'] = Planted(torch.square)
    ((replayed, eager),) = replayed_and_eager(net)
    assert not torch.allclose(replayed, eager, atol=1e-3)


@every_method
@pytest.mark.parametrize('precision', ['fp32', 'bf16'])
def test_images_without_boxes_give_finite_gradients(name, precision):
    net = build('small', lively(name) | {'model.precision': precision})
    for phase in net.plan(10**9):
        gradients = Gradients(net, phase)
        gradients(make_views(net, counts=(0, 0)))
        assert gradients.flat.isfinite().all()
        scalars = dict(zip(gradients.keys, gradients.scalars.tolist(), strict=True))
        if 'det' in phase.methods:
            assert scalars['det.loss_bbox'] == scalars['det.loss_rpn_bbox'] == 0 < scalars['det.loss_cls']


@every_method
def test_saturated_logits_in_bf16_give_finite_gradients(name):
    net = build('small', lively(name) | {'model.precision': 'bf16'})
    detectors = [module for module in net.modules() if isinstance(module, type(net))]  # with any teacher
    heads = set(net.methods.modules()).difference(*(teacher.modules() for teacher in detectors[1:]))
    with torch.no_grad():
        for own in detectors:
            own.rpn_head.rpn_cls.weight.mul_(1e4), own.roi_head.bbox_head.fc_cls.weight.mul_(1e4)
        for module in heads:
            if isinstance(module, torch.nn.Linear | torch.nn.Conv2d):
                module.weight.mul_(300)
    gradients = Gradients(net, net.plan(10**9)[0])
    gradients(make_views(net))
    assert gradients.flat.isfinite().all()


@pytest.mark.parametrize('name', sorted(set(METHODS) - {'Supervised', 'Oracle'}))
def test_with_its_weights_at_zero_a_method_leaves_source_onlys_gradients(name):
    arguments = [
        key for cls in MODELS.get(name).__mro__ for key in inspect.signature(cls.__init__).parameters
    ]
    silenced = {key: 0 for key in arguments if key.endswith('weight') or key == 'context'}
    grads = []
    for options in (with_method(name, **silenced), with_method(name) | {'model.methods.tested': None}):
        net = build('small', options)
        torch.manual_seed(0)
        net.losses(make_views(net), net.plan(10**9)[0])['loss'].backward()
        grads.append(
            {key: p.grad for key, p in net.named_parameters() if p.requires_grad and 'methods' not in key}
        )
    torch.testing.assert_close(*grads)


@pytest.mark.parametrize('name', sorted(set(METHODS) - {'Supervised', 'Oracle', *NOT_ALIGNING}))
def test_aligning_a_frozen_stage_is_refused(name):
    with pytest.raises(InputError, match='frozen'):
        build('c4', with_method(name) | {'model.backbone.frozen_stages': 3})


def test_one_seed_gives_one_detector_whatever_the_method():
    states = []
    for options in ({}, with_method('UaDAN')):
        net = build('small', options)
        net.init_weights()
        states.append(net.state_dict())
    assert all(torch.equal(value, states[1][key]) for key, value in states[0].items())


def gpu_history(net, cuda_graphs, unsynced=True):
    """The loss and the gradient of each of five steps, which leave the weights as they are."""
    net.cuda()
    updater = Updater(net, build_fused(net, {'optimizer': {'type': 'SGD', 'lr': 0.0}}), cuda_graphs)
    history = []
    for iteration in range(5):
        views = tree_map_only(torch.Tensor, torch.Tensor.pin_memory, views_for(net, iteration))
        torch.cuda.set_sync_debug_mode(
            'error' if unsynced and iteration > 1 else 'default'
        )  # a capture syncs
        try:
            report = updater([Batch(views, [], iteration)], 10**9)
            net.update(iteration + 1, 5)
        finally:
            torch.cuda.set_sync_debug_mode('default')
        history += [report.values, *(phase.gradient.clone() for phase in updater._phases.values())]
        report.read()
    return history, updater.graphs


def assert_near(history, expected):
    for ours, theirs in zip(history, expected, strict=True):
        assert (ours - theirs).norm() <= 0.01 * theirs.norm()


@pytest.mark.gpu
@on_forms('c4', 'fpn')
def test_on_a_gpu_captured_steps_equal_eager_ones_and_never_sync(form, name):
    (eager, _), (replayed, graphs) = (
        gpu_history(model_of(form, name), captured) for captured in (False, True)
    )
    assert (graphs.fault, len(graphs.captured)) == (None, len(set(model_of(form, name).plan(10**9))))
    assert_near(replayed, eager)


@pytest.mark.gpu
@pytest.mark.parametrize('kind', ['reads the host', 'goes stale'])
def test_on_a_gpu_a_step_that_cannot_be_replayed_runs_eagerly(kind):
    def fault(x):
        if kind == 'reads the host':
            return x * x.max().item()
        return x * (1000 if torch.cuda.is_current_stream_capturing() else 1)

    results = []
    for captured in (False, True):
        net = build('small')
        net.methods['planted'] = Planted(fault)
        results.append(gpu_history(net, captured, unsynced=False))
    (eager, _), (history, graphs) = results
    assert graphs.fault
    assert_near(history, eager)


@pytest.mark.gpu
@pytest.mark.parametrize('form', ['c4', 'fpn'])
@pytest.mark.parametrize('name', ['UaDAN', 'CRDA', 'ALDI', 'UaDANTeacher'])
def test_on_a_gpu_the_branches_of_a_full_size_graph_do_not_race(form, name):
    net = build(
        form, lively(name) | {'model.train_cfg.rcnn.sampler.num': 256, 'model.precision': 'bf16'}
    ).cuda()
    gradients, graphs = Gradients(net, net.plan(10**9)[0]), Graphs(state=net.buffers)
    size = [(608, 1216)]
    for seed in range(12):  # on new images each time, so that a read which comes too early gets stale values
        views = {
            'source': make_view(size, [4], size[0], seed),
            'target': make_view(size, None, size[0], -seed - 1),
        }
        views, results = tree_map_only(torch.Tensor, torch.Tensor.cuda, views), []
        for call in (partial(graphs.run, gradients), gradients):
            torch.manual_seed(seed)
            call(views)
            results.append([part.clone() for part in (gradients.scalars, *gradients.slots.values())])
        for ours, eager in zip(*results, strict=True):
            assert (ours - eager).norm() <= 0.05 * eager.norm()
    assert (graphs.fault, len(graphs.captured)) == (None, 1)
