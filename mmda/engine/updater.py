"""One iteration's updates, without waiting for the device."""

import math
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor
from torch.utils._pytree import tree_map_only

from mmda.engine.capture import Graphs
from mmda.engine.gradients import Gradients
from mmda.errors import DivergedError
from mmda.ops.native import can_capture
from mmda.structures import Batch, Phase, Trainable


class Report(NamedTuple):
    """An iteration's scalars, on their way to the host."""

    iteration: int
    files: list[str]
    keys: list[str]
    values: Tensor
    arrived: torch.cuda.Event | None

    def read(self) -> dict[str, float]:
        """Wait for the scalars. Raises if a loss or the gradient was not finite."""
        if self.arrived is not None:
            self.arrived.synchronize()
        scalars = dict(zip(self.keys, self.values.tolist(), strict=True))
        broken = [k for k, v in scalars.items() if not math.isfinite(v) and ('loss' in k or 'grad_norm' in k)]
        if broken:
            raise DivergedError(
                f'Training diverged at iteration {self.iteration + 1}: {", ".join(broken)} not finite, on '
                f'{", ".join(self.files)}. The weights were not changed by it. Lower the learning rate.'
            )
        return scalars


class Updater:
    """Per phase: gradients, all-reduce, finite check, clipping and a fused optimiser step.

    Args:
        model: On its device, in training mode.
        optim_wrapper: From :func:`mmda.engine.optimiser.build_fused`.
        cuda_graphs: Whether to capture forward and backward passes where that is possible.
    """

    def __init__(self, model: Trainable, optim_wrapper: Any, cuda_graphs: bool = True) -> None:
        self.model, self.optim_wrapper = model, optim_wrapper
        self.parameters = [p for group in optim_wrapper.optimizer.param_groups for p in group['params']]
        self.device = self.parameters[0].device
        self.graphs = Graphs() if cuda_graphs and can_capture(self.device) else None
        self.max_norm = (optim_wrapper.clip_grad_kwargs or {}).get('max_norm')
        # Once set it stays set, so no step is taken between a bad one and the host's hearing of it.
        self.failed = torch.zeros((), device=self.device)
        self._phases: dict[Phase, Gradients] = {}
        self._installed: Gradients | None = None

    def __call__(self, batch: Batch, iteration: int) -> Report:
        views = self.model.views(
            tree_map_only(Tensor, lambda t: t.to(self.device, non_blocking=True), batch.views)
        )
        plan, logs = self.model.plan(iteration), {}
        for phase in plan:
            if phase not in self._phases:
                self._phases[phase] = Gradients(self.model, phase)
            gradients = self._phases[phase]
            if self.graphs:
                self.graphs.run(gradients, views)
            else:
                gradients(views)
            norm = self._step(gradients)
            prefix = f'{phase.name}.' if len(plan) > 1 else ''
            logs[tuple(prefix + key for key in (*gradients.keys, 'grad_norm'))] = torch.cat(
                [gradients.scalars, norm[None]]
            )
        values = torch.cat(list(logs.values())).to('cpu', non_blocking=True)
        arrived = torch.cuda.current_stream().record_event() if self.device.type == 'cuda' else None
        return Report(iteration, batch.files, [key for keys in logs for key in keys], values, arrived)

    def _step(self, gradients: Gradients) -> Tensor:
        if dist.is_initialized():
            dist.all_reduce(gradients.flat.div_(dist.get_world_size()))
        norm = gradients.gradient.dot(gradients.gradient).sqrt()
        loss = gradients.scalars[gradients.keys.index('loss')]
        self.failed.masked_fill_(~(norm + loss).isfinite(), 1.0)
        if self.max_norm:
            gradients.gradient.mul_((self.max_norm / (norm + 1e-6)).clamp(max=1))
        if self._installed is not gradients:  # without a gradient, momentum and decay leave a parameter alone
            self._installed = gradients
            for parameter in self.parameters:
                parameter.grad = gradients.slots.get(parameter)
        self.optim_wrapper.optimizer.found_inf = self.failed
        self.optim_wrapper.step()
        return norm
