"""Runs of the cpu preset, narrowed until an iteration takes milliseconds."""

from pathlib import Path

from safetensors.torch import load_file

import mmda

# With fewer, oneDNN's AVX2 gradient of a strided 1x1 convolution writes out of bounds.
CHANNELS = 8
TINY = {
    'model.backbone.init_cfg': None,
    'model.backbone.base_channels': CHANNELS,
    'model.neck.in_channels': [2 * CHANNELS, 4 * CHANNELS],
    'model.neck.out_channels': 8,
    'model.rpn_head.in_channels': 8,
    'model.rpn_head.feat_channels': 8,
    'model.roi_head.bbox_roi_extractor.out_channels': 8,
    'model.roi_head.bbox_head.in_channels': 8,
    'model.roi_head.bbox_head.fc_out_channels': 8,
    'data.scale': (96, 64),
}
FLAGS = ('--preset', 'cpu', '--cfg-options', *(f'{key}={value}' for key, value in TINY.items()))


def adapt(pair, out, options=(), **arguments):
    defaults = {
        'source': pair / 'source.json',
        'target': pair / 'target',
        'method': 'uadan',
        'preset': 'cpu',
        'iters': 6,
    }
    return mmda.adapt(out=out, cfg_options=TINY | dict(options), **defaults | arguments)


def same_weights(*folders):
    first, second = (load_file(Path(folder, 'model.safetensors')) for folder in folders)
    return first.keys() == second.keys() and all(first[key].equal(second[key]) for key in first)
