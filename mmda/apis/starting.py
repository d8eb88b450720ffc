"""Putting the user's own detector in the place of a preset's."""

import os
from collections.abc import Sequence
from typing import Any

from mmengine import Config

from mmda.config import RunConfig, load_config, read_config
from mmda.errors import InputError
from mmda.files import PathLike
from mmda.models.model_file import model_path
from mmda.weights import read_weights

_PARTS = 'data_preprocessor', 'backbone', 'neck', 'rpn_head', 'roi_head', 'train_cfg', 'test_cfg'

Start = tuple[dict[str, Any], Sequence[str], Sequence[int] | None]  # the model, its classes and its scale


def _stock(file: PathLike, meta: dict[str, Any]) -> Start:
    cfg = read_config(file)
    model = cfg.get('model', {})
    if str(model.get('type')).removeprefix('mmdet.') != 'FasterRCNN' or 'data_preprocessor' not in model:
        raise InputError(f'{file} is not the config of an MMDetection 3 FasterRCNN, which --init needs.')
    dataset = cfg.get('test_dataloader', {}).get('dataset', {})
    named = meta.get('dataset_meta') or dataset.get('metainfo') or cfg.get('metainfo') or meta
    if not (classes := named.get('classes') or named.get('CLASSES')):
        raise InputError(
            f'Neither {file} nor its checkpoint names the classes. Add metainfo = dict(classes=[...]).'
        )
    scales = [step.get('scale') for step in dataset.get('pipeline', ()) if step.get('type') == 'Resize']
    return (
        Config({'model': model}).to_dict()['model'],
        [classes] if isinstance(classes, str) else classes,
        next(iter(scales), None),
    )


def _own(file: PathLike, meta: dict[str, Any]) -> Start:
    if 'detector' not in meta:
        raise InputError(f"{file} is not an mmda detector. For MMDetection's, give --init CONFIG CHECKPOINT.")
    return meta['detector'], meta['classes'], meta['scale']


def _sampling(model: dict[str, Any]) -> dict[str, Any]:
    """The ``train_cfg`` of the preset most like ``model``. Model files and exports have none."""
    like = 'c4' if not model.get('neck') else 'cpu' if model['backbone'].get('num_stages') == 3 else 'fpn'
    return load_config(f'source_only/preset_{like}').to_dict()['model']['train_cfg']


def start_from(cfg: RunConfig, init: PathLike | Sequence[PathLike]) -> None:
    """Take the architecture, image scale and weights of ``init``. Methods and schedule stay as they are."""
    given = (
        [init]
        if isinstance(init, str | os.PathLike)
        else sorted(init, key=lambda f: not str(f).endswith('.py'))
    )
    if len(given) not in (1, 2) or str(given[-1]).endswith('.py'):
        raise InputError('--init takes an mmda model, or an MMDetection config and its checkpoint.')
    weights = model_path(given[-1])
    model, classes, scale = (_stock if len(given) == 2 else _own)(given[0], read_weights(weights)['meta'])
    if (count := model['roi_head']['bbox_head'].get('num_classes')) != len(classes):
        raise InputError(
            f'{given[0]} has {count} classes, but {len(classes)} names. Give the config that trained it.'
        )
    model['train_cfg'] = model.get('train_cfg') or _sampling(model)
    frozen = min(cfg.model.backbone.frozen_stages, model['backbone'].get('frozen_stages', -1))
    cfg.model = {key: value for key, value in cfg.model.items() if key not in _PARTS} | {
        key: model[key] for key in _PARTS if model.get(key)
    }
    cfg.model.backbone.update(init_cfg=None, frozen_stages=frozen)
    cfg.model.roi_head.bbox_head.num_classes = None
    cfg.data.scale = tuple(scale or cfg.data.scale)
    cfg.load_from, cfg.load_classes = os.path.abspath(weights), list(classes)
