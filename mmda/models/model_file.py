"""``model.safetensors``: a detector's weights with all that is needed to predict with them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from mmengine import DefaultScope

from mmda.errors import InputError
from mmda.files import PathLike
from mmda.models.detector import DAFasterRCNN
from mmda.models.method import registered_methods
from mmda.weights import load_strictly, read_weights, write_weights

# Registries also hold classes that read files or run code, so a model file may name only these, and methods.
_TYPES = {
    *('DetDataPreprocessor', 'ResNet', 'ResNeXt', 'ResLayer', 'BN', 'SyncBN', 'GN', 'ReLU', 'FPN'),
    *('ChannelMapper', 'RPNHead', 'AnchorGenerator', 'DeltaXYWHBBoxCoder', 'StandardRoIHead'),
    *('SingleRoIExtractor', 'RoIAlign', 'BBoxHead', 'Shared2FCBBoxHead', 'Linear', 'nms'),
    *('CrossEntropyLoss', 'L1Loss', 'SmoothL1Loss'),
}


class SavedModel(NamedTuple):
    """A detector in eval mode, with only those methods that it predicts with."""

    detector: DAFasterRCNN
    classes: tuple[str, ...]
    scale: tuple[int, int]  # images are resized to fit this long and short side, in pixels


def _portable(cfg: Any) -> Any:
    """``cfg`` without initialisation and scopes. Raises on a type that a model file may not name."""
    if isinstance(cfg, list | tuple):
        return [_portable(item) for item in cfg]
    if not isinstance(cfg, dict):
        return cfg
    if 'type' in cfg and cfg['type'] not in (*_TYPES, *registered_methods()):
        raise InputError(f'A model file cannot hold a module of type {cfg["type"]!r}.')
    return {
        key: _portable(value) for key, value in cfg.items() if key not in ('init_cfg', 'train_cfg', '_scope_')
    }


def describe(detector: DAFasterRCNN, classes: Sequence[str], scale: Sequence[int]) -> dict[str, Any]:
    """The metadata of a model file or checkpoint, as plain JSON values."""
    cfg = _portable(detector.stock_config | {'methods': detector.predicting_methods})
    return {'classes': list(classes), 'scale': list(scale), 'detector': cfg}


def save_model(path: PathLike, detector: DAFasterRCNN, description: dict[str, Any]) -> None:
    """Write what prediction needs of the network that ``detector`` deploys, under stock parameter names."""
    state = detector.deploy().state_dict()
    write_weights(path, {key: value for key, value in state.items() if detector.keeps(key)}, description)


def load_for_prediction(detector: DAFasterRCNN, content: dict[str, Any], origin: PathLike) -> None:
    """Fill what prediction needs from the ``content`` of a model file or checkpoint, or raise."""
    for name in (
        content['meta'].get('detector', {}).get('methods', {}).keys() - detector.predicting_methods.keys()
    ):
        raise InputError(f'{origin} predicts with the method {name}. Use the config that trained it.')
    state = {key: value for key, value in content['state_dict'].items() if detector.keeps(key)}
    unneeded = tuple(
        f'methods.{name}.' for name in detector.methods if name not in detector.predicting_methods
    )
    load_strictly(detector, state, origin, optional=unneeded)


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
    load_for_prediction(detector, content, path)
    detector.eval()
    return SavedModel(detector, tuple(meta['classes']), tuple(meta['scale']))
