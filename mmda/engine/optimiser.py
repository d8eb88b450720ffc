"""Builds a fused optimiser from MMEngine's usual ``optim_wrapper`` config."""

from collections.abc import Mapping
from typing import Any

import torch
from mmengine.optim import OptimWrapper, build_optim_wrapper
from torch import nn

from mmda.errors import InputError

_FUSED = {'SGD': torch.optim.SGD, 'Adam': torch.optim.Adam, 'AdamW': torch.optim.AdamW}


def check_optimiser(cfg: Mapping[str, Any]) -> None:
    """Raise on a setting that the loop would not honour."""
    clip, parts = cfg.get('clip_grad') or {}, cfg.get('accumulative_counts', 1)
    rules = (
        (
            cfg.get('type', 'OptimWrapper') == 'OptimWrapper',
            'type must be OptimWrapper; model.precision chooses bf16',
        ),
        (cfg['optimizer']['type'] in _FUSED, f'optimizer.type must be one of {", ".join(_FUSED)}'),
        (not cfg['optimizer'].get('dampening'), 'optimizer.dampening must be 0'),
        (isinstance(parts, int) and parts > 0, 'accumulative_counts must be a whole number from 1'),
        (
            set(clip) <= {'max_norm', 'norm_type'} and clip.get('norm_type', 2) == 2,
            'clip_grad takes only max_norm',
        ),
    )
    for holds, rule in rules:
        if not holds:
            raise InputError(f'optim_wrapper.{rule}.')


def build_fused(model: nn.Module, cfg: Mapping[str, Any]) -> OptimWrapper:
    """The stock optimiser with equal parameter groups merged: one group per parameter defeats fusing."""
    stock = build_optim_wrapper(model, cfg).optimizer
    groups: dict[str, dict[str, Any]] = {}
    for group in stock.param_groups:
        options = {key: value for key, value in group.items() if key != 'params'} | {
            'fused': True,
            'foreach': None,
        }
        if trained := [p for p in group['params'] if p.requires_grad]:
            groups.setdefault(repr(sorted(options.items())), {**options, 'params': []})['params'] += trained
    fused = _FUSED[type(stock).__name__](list(groups.values()), lr=stock.defaults['lr'], fused=True)
    for group in fused.param_groups:
        if group.get('momentum'):  # fused SGD fails when some parameters of a group have one and others not
            for parameter in group['params']:
                fused.state[parameter]['momentum_buffer'] = torch.zeros_like(parameter)
    return OptimWrapper(fused, clip_grad=cfg.get('clip_grad'))
