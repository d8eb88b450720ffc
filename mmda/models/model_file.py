"""``model.safetensors``: a network's weights with all that is needed to predict with them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mmengine import DefaultScope

from mmda.errors import InputError
from mmda.files import PathLike
from mmda.models.detector import DAFasterRCNN
from mmda.models.labeller import Labeller
from mmda.models.method import registered_methods
from mmda.models.trainable import MethodSum
from mmda.weights import load_strictly, read_weights, write_weights

# Registries also hold classes that read files or run code, so a model file may name only these, and methods.
_TYPES = {
    *('DetDataPreprocessor', 'ResNet', 'ResNeXt', 'ResLayer', 'BN', 'SyncBN', 'GN', 'ReLU', 'FPN'),
    *('ChannelMapper', 'RPNHead', 'AnchorGenerator', 'DeltaXYWHBBoxCoder', 'StandardRoIHead'),
    *('SingleRoIExtractor', 'RoIAlign', 'BBoxHead', 'Shared2FCBBoxHead', 'Linear', 'nms'),
    *('CrossEntropyLoss', 'L1Loss', 'SmoothL1Loss', 'Layers'),
}


class SavedModel(NamedTuple):
    """A network in eval mode, with only those methods that it predicts with."""

    net: Any  # a DAFasterRCNN or a Labeller
    classes: tuple[str, ...]
    scale: tuple[int, int]  # as in the config's data section
    crop: float | None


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


def _kind(net: MethodSum) -> str:
    return 'labeller' if isinstance(net, Labeller) else 'detector'


def describe(
    net: MethodSum, classes: Sequence[str], scale: Sequence[int], crop: float | None
) -> dict[str, Any]:
    """The metadata of a model file or checkpoint, as plain JSON values."""
    cfg = _portable(net.stock_config | {'methods': net.predicting_methods})
    return {'classes': list(classes), 'scale': list(scale), 'crop': crop, _kind(net): cfg}


def deployed_prefix(net: MethodSum) -> str:
    """What the names of the deployed network's tensors start with in a checkpoint of ``net``."""
    return next(name and f'{name}.' for name, module in net.named_modules() if module is net.deploy())


def deployed_state(content: dict[str, Any]) -> dict[str, Any]:
    """The tensors of the network that a checkpoint or model file predicts with, under their own names."""
    below = content['meta'].get('deployed', '')
    return {
        key.removeprefix(below): value
        for key, value in content['state_dict'].items()
        if key.startswith(below)
    }


def save_model(path: PathLike, net: MethodSum, description: dict[str, Any]) -> None:
    """Write what prediction needs of ``net``, under stock parameter names."""
    write_weights(
        path, {key: value for key, value in net.state_dict().items() if net.keeps(key)}, description
    )


def load_for_prediction(net: MethodSum, content: dict[str, Any], origin: PathLike) -> None:
    """Fill what prediction needs from the ``content`` of a model file or checkpoint, or raise."""
    for name in content['meta'].get(_kind(net), {}).get('methods', {}).keys() - net.predicting_methods.keys():
        raise InputError(f'{origin} predicts with the method {name}. Use the config that trained it.')
    net = net.deploy()
    state = {key: value for key, value in deployed_state(content).items() if net.keeps(key)}
    unneeded = tuple(f'methods.{name}.' for name in net.methods if name not in net.predicting_methods)
    load_strictly(net, state, origin, optional=unneeded)


def model_path(path: PathLike) -> PathLike:
    """``path``, or the model in it if it is a run's folder."""
    return Path(path, 'model.safetensors') if Path(path).is_dir() else path


def load_model(path: PathLike) -> SavedModel:
    """Open a model file or checkpoint, or the model in a run's folder, on the CPU."""
    content = read_weights(model_path(path))
    meta = content['meta']
    net: MethodSum
    with DefaultScope.overwrite_default_scope('mmdet'):
        if 'detector' in meta:
            net = DAFasterRCNN(train_cfg=None, **_portable(meta['detector']))
        elif 'labeller' in meta:
            net = Labeller(**_portable(meta['labeller']))
        else:
            raise InputError(
                f'{path} is not an mmda model. Give the model.safetensors that a training run wrote.'
            )
    load_for_prediction(net, content, path)
    net.eval()
    width, height = meta['scale']
    return SavedModel(net, tuple(meta['classes']), (width, height), meta.get('crop'))
