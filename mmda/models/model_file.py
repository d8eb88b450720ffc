"""``model.safetensors``: a detector's weights with all that is needed to predict with them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from mmengine import DefaultScope

from mmda.errors import InputError
from mmda.files import PathLike
from mmda.models.detector import DAFasterRCNN
from mmda.weights import load_strictly, read_weights, write_weights

# Registries also hold classes that read files or run code, so a model file may name only these.
_TYPES = {
    *('DetDataPreprocessor', 'ResNet', 'ResNeXt', 'ResLayer', 'BN', 'SyncBN', 'GN', 'ReLU', 'FPN'),
    *('ChannelMapper', 'RPNHead', 'AnchorGenerator', 'DeltaXYWHBBoxCoder', 'StandardRoIHead'),
    *('SingleRoIExtractor', 'RoIAlign', 'BBoxHead', 'Shared2FCBBoxHead', 'Linear', 'nms'),
    *('CrossEntropyLoss', 'L1Loss', 'SmoothL1Loss'),
}


class SavedModel(NamedTuple):
    """A detector in eval mode, without methods."""

    detector: DAFasterRCNN
    classes: tuple[str, ...]
    scale: tuple[int, int]  # images are resized to fit this long and short side, in pixels


def _portable(cfg: Any) -> Any:
    """``cfg`` without initialisation and scopes. Raises on a type that a model file may not name."""
    if isinstance(cfg, list | tuple):
        return [_portable(item) for item in cfg]
    if not isinstance(cfg, dict):
        return cfg
    if 'type' in cfg and cfg['type'] not in _TYPES:
        raise InputError(f'A model file cannot hold a module of type {cfg["type"]!r}.')
    return {
        key: _portable(value) for key, value in cfg.items() if key not in ('init_cfg', 'train_cfg', '_scope_')
    }


def describe(detector: DAFasterRCNN, classes: Sequence[str], scale: Sequence[int]) -> dict[str, Any]:
    """The metadata of a model file or checkpoint, as plain JSON values."""
    return {'classes': list(classes), 'scale': list(scale), 'detector': _portable(detector.stock_config)}


def save_model(path: PathLike, detector: DAFasterRCNN, description: dict[str, Any]) -> None:
    """Write the network that ``detector`` deploys, under stock parameter names."""
    state = detector.deploy().state_dict()
    write_weights(
        path, {key: value for key, value in state.items() if not key.startswith('methods.')}, description
    )


def load_model(path: PathLike) -> SavedModel:
    """Open a model file, on the CPU."""
    content = read_weights(path)
    meta = content['meta']
    if 'detector' not in meta:
        raise InputError(
            f'{path} is not an mmda model. Give the model.safetensors that a training run wrote.'
        )
    with DefaultScope.overwrite_default_scope('mmdet'):
        detector = DAFasterRCNN(train_cfg=None, **_portable(meta['detector']))
    load_strictly(detector, content['state_dict'], path)
    detector.eval()
    return SavedModel(detector, tuple(meta['classes']), tuple(meta['scale']))
