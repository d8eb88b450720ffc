"""Loading configs, overriding them safely, and writing them out."""

import inspect
import os
from collections.abc import Iterator, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from mmdet.registry import HOOKS, LOOPS, MODELS, OPTIM_WRAPPERS, OPTIMIZERS, PARAM_SCHEDULERS, TASK_UTILS
from mmengine import Config

from mmda.errors import InputError, did_you_mean
from mmda.files import PathLike
from mmda.readers.domains import Data
from mmda.readers.spec import Spec

_REGISTRIES = (MODELS, TASK_UTILS, OPTIMIZERS, OPTIM_WRAPPERS, PARAM_SCHEDULERS, LOOPS, HOOKS)
# Any other top-level name is a variable of a config file. Its uses were filled in when the file was read.
_SECTIONS = (
    *('model', 'data', 'train_dataloader', 'train_cfg', 'optim_wrapper', 'param_scheduler', 'randomness'),
    *('default_hooks', 'custom_hooks', 'env_cfg', 'log_processor', 'log_level', 'visualizer'),
    *('work_dir', 'load_from', 'load_classes', 'resume', 'auto_scale_lr', 'watch'),
)
_OPEN = (
    'data.class_map',
    'optim_wrapper.paramwise_cfg',
    'optim_wrapper.clip_grad',
    'auto_scale_lr',
)  # any key may be added


def _literal(value: Any, indent: str = '') -> str:
    """Python source for ``value``. Braces in text are escaped, since MMEngine would expand them."""
    if isinstance(value, str | os.PathLike):
        return repr(os.fspath(value)).replace('{', r'\x7b')
    if not isinstance(value, dict | list | tuple):
        return f"float('{value}')" if isinstance(value, float) and repr(value)[-1] in 'fn' else repr(value)
    inner = indent + '    '
    if isinstance(value, dict):
        items, ends = [f'{_literal(key)}: {_literal(item, inner)}' for key, item in value.items()], '{}'
    else:
        items, ends = [_literal(item, inner) for item in value], '[]' if isinstance(value, list) else '()'
    line = ', '.join(items) + (',' if ends == '()' and len(items) == 1 else '')
    if len(line) > 80:
        line = ''.join(f'\n{inner}{item},' for item in items) + f'\n{indent}'
    return ends[0] + line + ends[1]


class RunConfig(Config):
    """A config whose text keeps every path and class name as it is."""

    @property
    def pretty_text(self) -> str:
        return ''.join(f'{key} = {_literal(value)}\n' for key, value in self.to_dict().items())


def shipped_configs() -> Path:
    """The folder of the configs that come with mmda: inside the package, or beside it in a checkout."""
    package = Path(__file__).parent
    return package / 'configs' if (package / 'configs').is_dir() else package.parent / 'configs'


def read_config(file: PathLike) -> RunConfig:
    """Any MMEngine config file."""
    if not Path(file).is_file():
        raise InputError(f'{file}: no such config file.')
    try:
        return RunConfig(Config.fromfile(str(file)).to_dict())
    except Exception as error:  # a config is a program, and can fail in any way
        raise InputError(f'{file} is not a readable config: {type(error).__name__}: {error}') from None


def load_config(path: PathLike, options: Mapping[str, Any] | None = None) -> RunConfig:
    """Read an mmda config, or a shipped one named like ``uadan/sim10k_to_city``, and apply ``options``."""
    shipped = shipped_configs() / f'{os.fspath(path).removeprefix("configs/").removesuffix(".py")}.py'
    cfg = read_config(file := shipped if shipped.is_file() and not Path(path).is_file() else Path(path))
    if 'data' not in cfg or 'model' not in cfg:
        raise InputError(f'{path} is not an mmda config: it needs a `data` and a `model` section.')
    if 'plugins' in cfg:
        cfg.plugins = [os.path.abspath(file.parent / plugin) for plugin in cfg.plugins]
    for key, value in (options or {}).items():
        override(cfg, key, value)
    return cfg


def _arguments(name: Any) -> set[str]:
    """What the constructors of the registered class ``name`` take."""
    found = (registry.get(name) for registry in _REGISTRIES if name and isinstance(name, str))
    cls = next(filter(inspect.isclass, found), None)
    names: set[str] = set()
    for base in cls.__mro__[:-1] if cls else ():
        parameters = inspect.signature(vars(base).get('__init__', object.__init__)).parameters.values()
        names |= {p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
        if not any(p.kind == p.VAR_KEYWORD for p in parameters):
            break
        names |= set(vars(base).get('keywords', ()))  # of a class whose ** go elsewhere than to its base
    return names - {'self'}


def _allowed(node: Any, at: str) -> set[str]:
    if not at:
        return set(_SECTIONS)
    if isinstance(node, list | tuple):
        return set(map(str, range(len(node))))
    if not isinstance(node, dict):
        return set()
    schema = Data if at == 'data' else Spec if at.startswith('data.') else None
    return (
        {*node, *(field.name for field in fields(schema))}
        if schema
        else {*node, *_arguments(node.get('type'))}
    )


def override(cfg: Config, key: str, value: Any) -> None:
    """Set a dotted ``key``. It must be in the config, or be an argument of the class configured there.

    A change to a benchmark's data is added to its protocol's name.
    """
    node: Any = cfg._cfg_dict
    parts = key.split('.')
    *parents, last = parts
    for depth, part in enumerate(parts):
        at = '.'.join(parts[:depth])
        allowed = _allowed(node, at)
        new_method = at.startswith('model.methods') and parts[3:] == ['type']
        if part not in allowed and not at.startswith(_OPEN) and not new_method:
            hint = (
                did_you_mean(part, allowed - {'_scope_'})
                if allowed
                else f'{at} is {node!r}, which has no parts.'
            )
            raise InputError(f'The option {key} reaches nothing: {at or "a run"} has no {part!r}. {hint}')
        index = int(part) if isinstance(node, list | tuple) else part
        if depth == len(parents):
            node[index] = value
        else:
            if isinstance(node, dict) and node.get(part) is None:
                node[part] = {}
            elif isinstance(node[index], tuple):
                node[index] = list(node[index])
            node = node[index]
    if (
        parents[:1] == ['data']
        and last not in ('root', 'path', 'protocol', 'metric')
        and cfg.data.get('protocol')
    ):
        cfg.data.protocol += f'+{key.removeprefix("data.")}'


def set_length(cfg: Config, iterations: int) -> None:
    """Make the run ``iterations`` long, moving warm-up, rate drops and late starts in proportion."""
    ratio = iterations / cfg.train_cfg.max_iters
    cfg.train_cfg.max_iters = iterations
    for method in cfg.model.methods.values():
        if method and 'start' in method:
            method.start = round(method.start * ratio)
    if cfg.train_cfg.get('val_interval'):
        cfg.train_cfg.val_interval = max(1, round(cfg.train_cfg.val_interval * ratio))
    for scheduler in cfg.get('param_scheduler') or ():
        if 'end' in scheduler:
            scheduler.end = max(2, round(scheduler.end * ratio))
        if 'milestones' in scheduler:
            scheduler.milestones = [max(1, round(at * ratio)) for at in scheduler.milestones]


def flatten(value: Any, prefix: str = '') -> Iterator[tuple[str, str]]:
    """Each dotted key under ``value``, with the text of its setting."""
    if isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from flatten(item, f'{prefix}{key}.')
    else:
        yield prefix[:-1], _literal(value)
