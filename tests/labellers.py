"""Small networks and batches for classification and segmentation."""

import torch
from detectors import CLASSES, MODELS, init_default_scope
from tiny import CHANNELS

from mmda.config import load_config
from mmda.structures import Labelled

LABELLERS = {
    'digits': 'mcd/mnist_to_usps',
    'classification': 'mcd/preset_classification_cpu',
    'segmentation': 'mcd/preset_segmentation_cpu',
}


def narrow(config):
    """The options that make a config's ResNet thin, and leave its weights random."""
    model = load_config(config).model
    if model.backbone.type != 'ResNet':
        return {}
    width = (
        CHANNELS * 2 ** (model.backbone.get('num_stages', 4) - 1) * (4 if model.backbone.depth > 34 else 1)
    )
    head = {'model.head.layers': [('fc', width, 8)], 'model.head.width': 8}
    return {
        'model.backbone.init_cfg': None,
        'model.backbone.base_channels': CHANNELS,
        'data.scale': (48, 32),
        **({'model.head.width': width} if model.task == 'segmentation' else head),
    }


def build_labeller(config, options=()):
    """In training mode and float32."""
    init_default_scope('mmdet')
    torch.manual_seed(0)
    defaults = narrow(config) | {'model.head.num_classes': CLASSES, 'model.precision': 'fp32'}
    net = MODELS.build(load_config(config, defaults | dict(options)).model)
    net.train()
    return net


def make_labelled(net, batch=4, seed=0):
    """Noise in both domains. Some pixels of a mask are ignored."""
    random = torch.Generator().manual_seed(seed)
    source, target = torch.randint(256, (2, batch, 28, 28, 3), generator=random, dtype=torch.uint8)
    per_pixel = net.task == 'segmentation'
    labels = torch.randint(-per_pixel, CLASSES, source.shape[: 3 if per_pixel else 1], generator=random)
    return {'source': Labelled(source, labels.short()), 'target': Labelled(target // 2, None)}
