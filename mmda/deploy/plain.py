"""A stock MMDetection config and checkpoint."""

from pathlib import Path

import torch

from mmda.config import RunConfig
from mmda.files import write_text, written_whole
from mmda.models.model_file import SavedModel


def write_plain(model: SavedModel, out: Path) -> list[Path]:
    """Write and return ``config.py`` and ``weights.pth``, for MMDetection's ``DetInferencer``."""
    pipeline = [
        {'type': 'LoadImageFromFile'},
        {'type': 'Resize', 'scale': model.scale, 'keep_ratio': True},
        {
            'type': 'PackDetInputs',
            'meta_keys': ('img_id', 'img_path', 'ori_shape', 'img_shape', 'scale_factor'),
        },
    ]
    metainfo = {'classes': model.classes}
    sections = {
        'default_scope': 'mmdet',
        'model': {'type': 'FasterRCNN', **model.net.stock_config},
        'test_dataloader': {'dataset': {'type': 'CocoDataset', 'metainfo': metainfo, 'pipeline': pipeline}},
        'visualizer': {'type': 'DetLocalVisualizer', 'name': 'visualizer'},
    }
    state = {key: value.contiguous() for key, value in model.net.state_dict().items()}
    with written_whole(weights := out / 'weights.pth') as temporary:
        torch.save({'meta': {'dataset_meta': metainfo}, 'state_dict': state}, temporary)
    write_text(config := out / 'config.py', RunConfig(sections).pretty_text)
    return [config, weights]
