"""Weight files: finding them, reading them without running code, and loading them strictly."""

import json
import pickle
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from mmda.errors import InputError
from mmda.files import PathLike, written_whole

FORMAT_VERSION = 1  # of model.safetensors and of training checkpoints
_HUB = 'hf://'


class _Inert:
    """Takes the place of every class or function that a pickle asks for, such as MMEngine's log buffers."""

    def __init__(self, *_args: Any) -> None: ...

    def __setstate__(self, _state: Any) -> None: ...


def _locate(name: str) -> Path:
    """The local file for a path, or for ``hf://OWNER/REPO`` on the Hugging Face hub."""
    if not name.startswith(_HUB):
        if not Path(name).is_file():
            raise InputError(f'{name}: no such weights file. Give a local file, or {_HUB}OWNER/REPO.')
        return Path(name)
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    repo, file = name.removeprefix(_HUB), 'model.safetensors'
    try:
        cached = try_to_load_from_cache(repo, file)
        return Path(cached if isinstance(cached, str) else hf_hub_download(repo, file))
    except Exception as error:  # the hub's client raises its HTTP library's errors as well as its own
        raise InputError(
            f'{name} could not be downloaded ({type(error).__name__}). Fetch '
            f'https://huggingface.co/{repo}/resolve/main/{file} and give its path with --pretrained, '
            'or as model.backbone.init_cfg.checkpoint in a config.'
        ) from None


def read_weights(name: PathLike) -> dict[str, Any]:
    """A safetensors or torch file as a dict with ``state_dict`` and ``meta``, and whatever else it holds."""
    path = _locate(str(name))
    try:
        if path.suffix == '.safetensors':
            with safe_open(path, 'pt') as file:
                meta = json.loads((file.metadata() or {}).get('mmda', '{}'))
                content = {'state_dict': {key: file.get_tensor(key) for key in file.keys()}, 'meta': meta}  # noqa: SIM118
        else:
            foreign = (
                torch.serialization.get_unsafe_globals_in_checkpoint(path) if zipfile.is_zipfile(path) else []
            )
            with torch.serialization.safe_globals([(_Inert, name) for name in foreign]):
                content = torch.load(path, map_location='cpu', weights_only=True)
            content = (
                {'meta': {}, **content} if 'state_dict' in content else {'meta': {}, 'state_dict': content}
            )
    except (
        SafetensorError,
        pickle.UnpicklingError,
        RuntimeError,
        EOFError,
        ValueError,
        LookupError,
        TypeError,
    ):
        raise InputError(f'{name}: not a readable weights file. It may be cut short; get it again.') from None
    if content['meta'].get('format_version', 0) > FORMAT_VERSION:
        raise InputError(f'{name} was saved by a newer mmda. Upgrade mmda to open it.')
    return content


def write_weights(path: PathLike, state: Mapping[str, Tensor], meta: Mapping[str, Any]) -> None:
    """Write a safetensors file. ``meta`` must hold plain JSON values; the format version is added."""
    tensors = {key: value.detach().cpu().contiguous() for key, value in state.items()}
    header = json.dumps({'format_version': FORMAT_VERSION, **meta})
    with written_whole(path) as temporary:
        temporary.write_bytes(save(tensors, {'mmda': header}))


def load_strictly(
    module: nn.Module, state: Mapping[str, Tensor], origin: PathLike, optional: tuple[str, ...] = ()
) -> None:
    """Fill every tensor of ``module`` from ``state``, or raise.

    Keys that start with one of ``optional`` may be missing from either side. Any other key of ``state``
    that belongs to one of the module's children must be used: otherwise a ResNet-101 would pass for a
    ResNet-50.
    """
    own = module.state_dict()

    def required(key: str) -> bool:
        return not key.startswith(optional) and not key.endswith('num_batches_tracked')

    children = {key.partition('.')[0] for key in own}
    faults = [f'{key} is missing' for key in own if key not in state and required(key)]
    for key, value in state.items():
        if key in own and own[key].shape != value.shape:
            faults.append(f'{key} is {list(value.shape)}, not {list(own[key].shape)}')
        elif key not in own and required(key) and key.partition('.')[0] in children:
            faults.append(f'{key} has no place in the model')
    if faults:
        raise InputError(
            f'{origin} does not fit this {type(module).__name__}: {faults[0]} ({len(faults)} such tensors). '
            'Give weights of the same architecture.'
        )
    module.load_state_dict({key: value for key, value in state.items() if key in own}, strict=False)
