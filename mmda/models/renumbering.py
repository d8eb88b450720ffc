"""Carrying a box head's weights over to another list of classes."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor

from mmda.readers.disk import fold


def shared_classes(old: Sequence[str], new: Sequence[str]) -> dict[int, int]:
    """For each of ``new`` that ``old`` names too, whatever its case, its position there."""
    exact, loose = ({key(name): at for at, name in enumerate(old)} for key in (str, fold))
    return {at: exact.get(name, loose[fold(name)]) for at, name in enumerate(new) if fold(name) in loose}


def renumbered(
    state: Mapping[str, Tensor], net: Any, shared: Mapping[int, int], old_count: int
) -> dict[str, Tensor]:
    """``state`` for ``net``. Shared classes and the background keep their rows; new ones get its own."""
    result, own = dict(state), net.state_dict()
    layers = {'fc_cls': (1, {**shared, net.class_count: old_count})}
    if not net.roi_head.bbox_head.reg_class_agnostic:
        layers['fc_reg'] = 4, dict(shared)
    for layer, (width, rows) in layers.items():
        for key in (f'roi_head.bbox_head.{layer}.{part}' for part in ('weight', 'bias')):
            expected = (old_count + (layer == 'fc_cls')) * width, *own[key].shape[1:]
            if key in state and state[key].shape == expected:  # or else loading names the misfit
                result[key] = own[key].cpu().clone()
                for new, old in rows.items():
                    result[key][new * width : (new + 1) * width] = state[key][old * width : (old + 1) * width]
    return result
