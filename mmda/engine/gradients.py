"""One phase's forward and backward pass, into one flat buffer."""

import torch
from torch import Tensor
from torch.nn import Parameter

from mmda.structures import Phase, Trainable, Views

_ALIGN = 64  # elements


class Gradients:
    """The buffer holds the gradients, then the logged scalars, so one all-reduce averages both.

    It is laid out by the first call, which shows what the phase's loss reaches. Later calls allocate
    nothing that outlives them, so they can be captured.
    """

    flat: Tensor
    gradient: Tensor  # the part of ``flat`` that holds gradients
    scalars: Tensor  # the rest, named by ``keys``

    def __init__(self, model: Trainable, phase: Phase) -> None:
        self.model, self.phase = model, phase
        self.parameters = model.trained_by(phase)
        self.slots: dict[Parameter, Tensor] = {}
        self.keys: list[str] = []

    def __call__(self, views: Views) -> tuple[Tensor, Tensor]:
        scalars = self.model.losses(views, self.phase)
        grads = torch.autograd.grad(scalars['loss'], self.parameters, allow_unused=True)
        reached = {p: grad for p, grad in zip(self.parameters, grads, strict=True) if grad is not None}
        if not self.keys:
            self._lay_out(list(reached), list(scalars))
        torch._foreach_copy_(list(self.slots.values()), [reached[p] for p in self.slots])
        self.scalars.copy_(torch.stack([scalars[key].detach().float() for key in self.keys]))
        return self.gradient, self.scalars

    def _lay_out(self, parameters: list[Parameter], keys: list[str]) -> None:
        lengths = [-(-p.numel() // _ALIGN) * _ALIGN for p in parameters]
        self.parameters, self.keys = parameters, keys
        self.flat = parameters[0].new_zeros(sum(lengths) + len(keys))
        self.gradient, self.scalars = self.flat.split([sum(lengths), len(keys)])
        # Fused optimisers need each gradient in its parameter's own memory order.
        parts = self.gradient.split(lengths)
        self.slots = {
            p: part.as_strided(p.shape, p.stride()) for p, part in zip(parameters, parts, strict=True)
        }
