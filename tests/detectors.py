"""Small detectors and batches for the tests."""

import torch
from mmengine.registry import init_default_scope

import mmda.register  # noqa: F401
from mmda.config import load_config
from mmda.methods.teacher import Average
from mmda.models.method import registered_methods
from mmda.structures import Boxes, View

from mmdet.registry import MODELS  # isort: skip

CLASSES = 3
# These have no loss of their own, or need data of their own. Each is tested within the methods that use it.
PARTS = 'StrongViews', 'TargetLook', 'Average', 'TargetLabels'
METHODS = sorted(
    name for name, cls in registered_methods().items() if 'detection' in cls.tasks and name not in PARTS
)
# Arguments under which a method is active in a short run, and its state moves.
LIVELY = {
    'UaDAN': {'ramp': 1.0},
    'CFAPrototypes': {'start': 0, 'threshold': 0.0},
    'CRDA': {'target_rois': 10},
    'DetectorMCD': {'steps': 'ABC', 'repeats': 1, 'target_rois': 10},
    'AdaptiveTeacher': {'start': 2, 'threshold': 0.2, 'hidden': 16},
    'ALDI': {'start': 2, 'threshold': 0.2},
    'MIC': {'threshold': 0.2},
    'UaDANTeacher': {'start': 2, 'limits': (0.1, 0.3)},
    'GPA': {'target_rois': 10},
}
FORMS = {'c4': 'source_only/preset_c4', 'fpn': 'source_only/preset_fpn', 'small': 'source_only/preset_cpu'}


def model_config(form, options=()):
    """A shipped detector in float32, with random weights and few RoIs."""
    defaults = {
        'model.backbone.init_cfg': None,
        'model.backbone.zero_init_residual': False,
        'model.roi_head.bbox_head.num_classes': CLASSES,
        'model.precision': 'fp32',
        'model.test_precision': 'fp32',
        'model.train_cfg.rcnn.sampler.num': 12,
        'model.train_cfg.rpn.sampler.num': 32,
        'model.test_cfg.rpn.max_per_img': 20,
    }
    return load_config(FORMS[form], defaults | dict(options)).model


def with_method(name, **arguments):
    """The options that add a registered method to the detection loss."""
    options = {'type': name} | arguments
    thawed = {'model.backbone.frozen_stages': 0} if name in ('SWDA', 'CRDA') else {}
    if name == 'UaDANTeacher':
        thawed = {'model.methods.look.type': 'TargetLook', 'model.methods.strong.type': 'StrongViews'}
    return thawed | {f'model.methods.tested.{key}': value for key, value in options.items()}


def lively(name):
    return with_method(name, **LIVELY.get(name, {}))


def build(form, options=(), seed=0):
    """In training mode. Batch norm is not the identity, and the heads' outputs are far from uniform."""
    init_default_scope('mmdet')
    torch.manual_seed(seed)
    net = MODELS.build(model_config(form, options))
    with torch.no_grad():
        for module in net.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.weight.uniform_(0.8, 1.6)
                module.running_var.uniform_(0.6, 1.4)
                module.bias.normal_(std=0.1)
                module.running_mean.normal_(std=0.1)
        net.rpn_head.rpn_cls.weight.mul_(3)
        net.rpn_head.rpn_reg.weight.mul_(0.3)
    for method in net.methods.values():
        if isinstance(method, Average):
            method.update(net, 1, 1)
    net.train()
    return net


def make_view(sizes=((96, 128), (70, 100)), counts=(3, 2), canvas=(96, 128), seed=0):
    """Noise images of ``sizes``, with ``counts`` boxes each, or with no truth for ``None``."""
    random = torch.Generator().manual_seed(seed)
    images = torch.zeros(len(sizes), *canvas, 3, dtype=torch.uint8)
    for image, (height, width) in zip(images, sizes, strict=True):
        image[:height, :width] = torch.randint(256, (height, width, 3), generator=random)
    extent = torch.tensor(sizes, dtype=torch.float32)
    if counts is None:
        return View(images, extent, None)
    shares = torch.rand(len(sizes), 4, 4, generator=random) * 0.3
    shares[..., 2:] += shares[..., :2] + 0.3
    valid = torch.arange(4) < torch.tensor(counts)[:, None]
    labels = torch.randint(CLASSES, valid.shape, generator=random)
    return View(
        images, extent, Boxes(shares * extent.flip(-1).repeat(1, 2)[:, None], labels, valid.float(), valid)
    )


def make_views(net, **source):
    """Both domains on different canvases. The target has labels only if a method may read them."""
    oracle = any(method.reads_target_labels for method in net.methods.values())
    target = make_view(((64, 90), (96, 96)), (1, 2) if oracle else None, (96, 96), seed=1)
    return {'source': make_view(**source), 'target': target}
