"""Checks a config's plain settings before any data is read."""

from dataclasses import fields
from typing import Annotated, Literal

import msgspec
from mmengine import Config
from msgspec import Meta, Struct

from mmda.errors import InputError, did_you_mean
from mmda.evaluation.labels import METRICS
from mmda.evaluation.scoring import check_metric
from mmda.readers.domains import Data
from mmda.runner.watching import Watch

Count = Annotated[int, Meta(ge=1)]

# Sections of stock configs that would have no effect here.
_UNUSED = ('val_dataloader', 'test_dataloader', 'val_evaluator', 'test_evaluator', 'compile')


class _Loading(Struct, forbid_unknown_fields=True):
    batch_size: Count
    num_workers: Annotated[int, Meta(ge=0)]
    flip: Annotated[float, Meta(ge=0, le=1)]
    cache_gb: Annotated[float, Meta(ge=0)] = 0


class _Loop(Struct, forbid_unknown_fields=True):
    type: Literal['AdaptLoop']
    max_iters: Count
    val_interval: Count | None = None
    cuda_graphs: bool = True


class _Randomness(Struct, forbid_unknown_fields=True):
    seed: Annotated[int, Meta(ge=0, lt=2**32)] | None
    deterministic: bool = False


class _Scaling(Struct, forbid_unknown_fields=True):
    base_batch_size: Count
    enable: bool = False


class _Settings(Struct):
    data: Data
    train_dataloader: _Loading
    train_cfg: _Loop
    randomness: _Randomness
    optim_wrapper: dict
    auto_scale_lr: _Scaling | None = None
    watch: Watch = msgspec.field(default_factory=Watch)


def check_settings(cfg: Config) -> None:
    """Raise on a value of the wrong kind, or on a key that nothing reads."""
    for key in filter(cfg.get, _UNUSED):
        raise InputError(
            f'The config sets {key}, which mmda does not read. Remove it; data and scoring are under `data`.'
        )
    known = [field.name for field in fields(Data)]
    for key in cfg.data.keys() - known:
        raise InputError(f'The config sets data.{key}, which mmda does not read. {did_you_mean(key, known)}')
    try:
        data = msgspec.convert(cfg.to_dict(), _Settings).data
    except msgspec.ValidationError as error:
        raise InputError(f'A setting is wrong: {error}.'.replace('`$.', '`')) from None
    if min(data.scale) < 1:
        raise InputError(f'data.scale is {data.scale}; it must be two lengths in pixels.')
    if data.task != (task := cfg.model.get('task', 'detection')):
        raise InputError(f'data.task is {data.task!r}, but the model is for {task}.')
    if data.crop is not None and not (task == 'classification' and 0 < data.crop <= 1):
        raise InputError(f'data.crop is {data.crop}; it is for classification, and lies between 0 and 1.')
    if task in ('classification', 'points') and cfg.train_dataloader.batch_size < 2:
        raise InputError('train_dataloader.batch_size is 1, but batch norm needs at least 2 examples.')
    if task == 'detection':
        check_metric(data.metric)
    elif data.metric not in METRICS[task]:
        raise InputError(
            f'{task.capitalize()} has no metric {data.metric!r}. {did_you_mean(data.metric, METRICS[task])}'
        )
