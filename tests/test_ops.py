"""The portable ops and the Triton kernels against torchvision."""

import os
import subprocess
import sys
from unittest import mock

import pytest
import torch
import torchvision

from mmda.ops import convolution, matching, native, winograd
from mmda.ops.convolution import conv_relu, fast_convolutions
from mmda.ops.dropout import Dropout
from mmda.ops.pyramid import Pyramid


def random_boxes(*shape, extent=100.0):
    boxes = torch.rand(*shape, 4) * extent
    return torch.cat([boxes[..., :2] - 8, boxes[..., :2] + boxes[..., 2:] * 0.6], -1)


def check_nms(count, limit, device='cpu'):
    torch.manual_seed(count)
    boxes, valid = random_boxes(2, count), torch.rand(2, count) > 0.2
    for keep, group, used in zip(
        native.nms(boxes.to(device), valid.to(device), 0.4, limit), boxes, valid, strict=True
    ):
        index = used.nonzero()[:, 0]
        expected = index[torchvision.ops.nms(group[index], -index.float(), 0.4)][:limit]
        assert keep.nonzero()[:, 0].tolist() == expected.tolist()


def check_roi_align(size, step, samples, device='cpu', channels=5):
    torch.manual_seed(size)
    maps = [torch.randn(2, channels, *shape, requires_grad=True) for shape in ((12, 15), (6, 8))]
    boxes, level = random_boxes(2, 3), torch.tensor([[0, 1, 0], [1, 1, 0]])
    boxes[0, 0] = 0  # an unused slot
    pyramid = Pyramid.of([m.to(device) for m in maps], (8, 16))
    ours = native.roi_align(pyramid, boxes.to(device), level.to(device), size, step, samples).cpu()
    both = [
        torchvision.ops.roi_align(m, list(boxes), size, 1 / s, samples, True)
        for m, s in zip(maps, (8, 16), strict=True)
    ]
    expected = torch.where(level.view(-1, 1, 1, 1) == 0, *both)[..., ::step, ::step]
    torch.testing.assert_close(ours, expected, atol=1e-4, rtol=1e-4)
    upstream = torch.randn_like(expected)
    grads = [torch.autograd.grad(result, maps, upstream) for result in (ours, expected)]
    torch.testing.assert_close(*grads, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(('count', 'limit'), [(1, 5), (33, 100), (700, 10), (700, 700)])
def test_nms_keeps_torchvisions_first_boxes(count, limit):
    check_nms(count, limit)


@pytest.mark.parametrize(('size', 'step', 'samples'), [(1, 1, 0), (7, 1, 0), (7, 1, 2), (14, 2, 0)])
def test_roi_align_and_its_gradient_equal_torchvisions(size, step, samples):
    check_roi_align(size, step, samples)


@pytest.mark.gpu
def test_on_a_gpu_the_kernels_are_used_and_equal_torchvision():
    assert native.can_capture(torch.device('cuda', 0))
    for case in ((1, 5), (33, 100), (700, 700), (12_000, 2000), (6000, 30)):
        check_nms(*case, device='cuda')
    for case in ((1, 1, 0), (7, 1, 0), (7, 1, 2), (14, 2, 0)):
        for channels in (1, 600):
            check_roi_align(*case, device='cuda', channels=channels)


def test_the_kernels_equal_torchvision_in_tritons_interpreter():
    pytest.importorskip('triton')
    # Triton reads the variable on import, so this file runs itself in a new process.
    subprocess.run([sys.executable, __file__], env=os.environ | {'TRITON_INTERPRET': '1'}, check=True)


@pytest.mark.parametrize('dtype', ['fp32', 'bf16'])
def test_the_kernels_compile_for_an_h100(dtype, monkeypatch, tmp_path):
    triton = pytest.importorskip('triton')
    from triton.backends.compiler import GPUTarget

    from mmda.ops import kernels

    monkeypatch.setenv('TRITON_CACHE_DIR', str(tmp_path))
    grid = {'SIZE': 14, 'STEP': 2, 'SAMPLES': 0, 'BLOCK': 512}
    for kernel, types, constants in (
        (kernels._overlap_kernel, '*fp32 *i32 i32 i32 fp32', {}),
        (kernels._scan_kernel, '*i32 *i8 *i8 i32 i32 i32', {'WORDS': 512}),
        (kernels._pool_kernel, f'*{dtype} *{dtype} *fp32 *i64 i32', grid | {'BACKWARD': False}),
        (kernels._pool_kernel, f'*fp32 *{dtype} *fp32 *i64 i32', grid | {'BACKWARD': True}),
    ):
        signature = dict(zip(kernel.arg_names, types.split() + ['constexpr'] * len(constants), strict=True))
        compiled = triton.compile(
            triton.compiler.ASTSource(kernel, signature, constants), GPUTarget('cuda', 90, 32)
        )
        assert compiled.asm['cubin']


@pytest.mark.parametrize('device', ['cpu', pytest.param('cuda', marks=pytest.mark.gpu)])
@pytest.mark.parametrize('dtype', [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    'shape',
    [
        (3, 16, 7, 2, 3),
        (16, 32, 1),
        (16, 16, 3, 1, 2, 2),
        (16, 16, 3, 2, 1, 1, 4),
        (512, 8, 3, 2, 1),
        (256, 8, 1, 2),
    ],
)
@pytest.mark.parametrize('with_residual', [False, True])
def test_the_fused_convolution_and_its_gradients_equal_the_separate_calls(
    device, dtype, shape, with_residual
):
    torch.manual_seed(0)
    conv = torch.nn.Conv2d(*shape).to(device, dtype, memory_format=torch.channels_last)
    x = torch.randn(2, 9, 12, shape[0], device=device, dtype=dtype).permute(0, 3, 1, 2).requires_grad_()
    residual, upstream = (torch.randn_like(conv(x)) for _ in range(2))
    inputs = x, conv.weight, conv.bias, *[residual.requires_grad_()] * with_residual
    ours = conv_relu(*inputs[:3], conv, *inputs[3:])
    expected = conv(x) + with_residual * residual
    upstream *= expected.abs() > 0.05  # where rounding cannot move the ReLU
    for a, b in zip(
        *([y, *torch.autograd.grad(y, inputs, upstream)] for y in (ours, expected.relu())), strict=True
    ):
        assert (a - b).float().norm() < 0.01 * b.float().norm()


@pytest.mark.parametrize('shape', [(1, 64, 37, 150), (45, 72, 7, 7), (1, 64, 1, 701), (2, 64, 16, 24)])
@pytest.mark.parametrize('form', ['fused', 'stock', 'stock without bias'])
def test_winograds_form_and_its_gradients_equal_the_direct_sum(shape, form, monkeypatch):
    monkeypatch.setattr(convolution, '_LEAST_CHANNELS', 64)
    monkeypatch.setattr(winograd, '_TILES', 32)
    monkeypatch.setattr(winograd, 'convolve', mock.Mock(wraps=winograd.convolve))
    conv = torch.nn.Conv2d(shape[1], 80, 3, padding=1, bias='without' not in form)
    x = torch.randn(shape).contiguous(memory_format=torch.channels_last).requires_grad_()
    inputs = x, *conv.parameters()
    with fast_convolutions(x):
        ours = conv_relu(*inputs, conv) if form == 'fused' else conv(x)
    direct = torch.conv2d(*(part.double() for part in inputs), padding=1)
    direct = direct * (ours > 0) if form == 'fused' else direct
    slope = torch.randn_like(ours)
    for own, exact in zip(
        *((y, *torch.autograd.grad(y, inputs, slope)) for y in (ours, direct)), strict=True
    ):
        assert (own - exact).norm() < 1e-5 * exact.norm()
    assert winograd.convolve.call_count == 2 and ours.is_contiguous(memory_format=torch.channels_last)


def test_dropout_keeps_the_mean():
    torch.manual_seed(0)
    dropped = Dropout(0.2)(torch.ones(10**5))
    assert dropped.unique().tolist() == [0, 1.25]
    assert dropped.mean().item() == pytest.approx(1, abs=0.01)


def test_matching_in_chunks_changes_nothing(monkeypatch):
    torch.manual_seed(0)
    arguments = random_boxes(1, 300), torch.rand(2, 300) > 0.1, random_boxes(2, 9), torch.rand(2, 9) > 0.2
    thresholds = {'positive_iou': 0.7, 'negative_iou': 0.3, 'rescue_iou': 0.3}
    whole = matching.match(*arguments, **thresholds)
    monkeypatch.setattr(matching, '_CHUNK_ELEMENTS', 1200)
    assert whole.positive.any()
    assert all(map(torch.equal, whole, matching.match(*arguments, **thresholds)))


@pytest.mark.parametrize('used', [[], [0], [1, 4], [5]])
def test_matching_finds_true_boxes_in_any_slot(used):
    boxes = (torch.arange(6.0)[:, None] * 20 + torch.tensor([0, 0, 10, 10]))[None]
    valid = torch.zeros(1, 6, dtype=torch.bool)
    valid[0, used] = True
    thresholds = dict(positive_iou=0.7, negative_iou=0.3, rescue_iou=0.3)
    matched = matching.match(boxes, torch.ones_like(valid), boxes, valid, **thresholds)
    assert torch.equal(matched.positive, valid) and torch.equal(matched.negative, ~valid)
    assert matched.truth[valid].tolist() == used


def test_sampling_is_uniform_within_its_quotas():
    torch.manual_seed(0)
    positive = (torch.arange(20) < 6).expand(4000, -1)
    negative = (torch.arange(20) >= 8).expand(4000, -1)
    index, valid = matching.sample(positive, negative, count=8, max_positive=2)
    assert valid.all()
    shares = torch.bincount(index.flatten(), minlength=20) / 4000
    assert shares.tolist() == pytest.approx([2 / 6] * 6 + [0] * 2 + [6 / 12] * 12, abs=0.03)


if __name__ == '__main__':
    from mmda.ops import kernels

    native.check_against_portable(kernels, torch.device('cpu'))
    native.backend = lambda device: kernels
    for case in ((1, 5), (33, 100), (130, 10)):
        check_nms(*case)
    for case in ((1, 1, 0), (2, 1, 2), (4, 2, 0)):
        check_roi_align(*case)
