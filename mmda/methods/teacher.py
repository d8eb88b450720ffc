"""A running average of the detector's weights: the delivered model, and the giver of pseudo-labels."""

import copy
from typing import Any, Self

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn

from mmda.errors import InputError
from mmda.models.method import Method
from mmda.models.passes import Pass, Step
from mmda.models.trainable import running_statistics
from mmda.structures import Boxes

_LONGEST_MEMORY = 0.1  # of the iterations so far


@MODELS.register_module()
class Average(Method):
    """Keeps the average and has no loss. Teachers add one.

    Args:
        decay: Per iteration. It is lowered until the average reaches back no further than a tenth of the
            run so far, so the published values serve short runs too.
        start: The first iteration of a teacher's loss. Before 1, there is no average.
    """

    domains: tuple[str, ...] = ()
    copies_until = 1  # after this many iterations, the average is still the detector itself

    def __init__(self, decay: float = 0.9996, start: int = 1) -> None:
        super().__init__()
        if not 0 <= decay < 1:
            raise InputError(f'decay is {decay}; it must be at least 0 and below 1.')
        self.decay, self.start = decay, max(1, start)
        self._moving: tuple[list[Tensor], list[Tensor]] | None = None

    def setup(self, net: Any) -> None:
        self.net = copy.deepcopy(net, {id(net.methods): nn.ModuleDict()}).requires_grad_(False)
        self.net.eval()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.net.eval()
        return self

    def loss(self, step: Step) -> dict[str, Tensor]:
        return {}

    @torch.no_grad()
    def update(self, net: Any, done: int, total: int) -> None:
        if done == 1:  # which brings the frozen weights over too
            self.net.load_state_dict(net.state_dict(), strict=False)
        if self._moving is None:
            self._moving = self._pairs(net)
        rate = 1.0 if done <= self.copies_until else max(1 - self.decay, min(1, 1 / (_LONGEST_MEMORY * done)))
        torch._foreach_lerp_(*self._moving, rate)

    def _pairs(self, net: Any) -> tuple[list[Tensor], list[Tensor]]:
        """The tensors that training moves: the average's, and the detector's."""
        own, theirs = (module.state_dict(keep_vars=True) for module in (self.net, net))
        statistics = set(running_statistics(net))
        keys = [key for key in own if theirs[key].requires_grad or theirs[key] in statistics]
        return [own[key] for key in keys], [theirs[key] for key in keys]

    def deploy(self, net: Any) -> Any:
        return self.net


class Teacher(Average):
    """An average that labels the target for the detector, which is then called its student."""

    domains = ('source', 'target')

    def teach(self, step: Step) -> Pass:
        """The teacher's pass over the target as it was loaded."""
        return step.run('target', self.net)


def above(found: Boxes, threshold: float | Tensor) -> Boxes:
    """Pseudo-labels: the detections that score over ``threshold``, which may be [B, N]."""
    return found._replace(valid=found.valid & (found.scores > threshold))


def per_image(boxes: Boxes) -> Tensor:
    """The mean number of ``boxes`` in an image."""
    return boxes.valid.sum() / len(boxes.valid)
