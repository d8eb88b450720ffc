"""One iteration's updates, without waiting for the device."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor
from torch.utils._pytree import tree_map_only

from mmda.engine.capture import Graphs
from mmda.engine.gradients import Gradients
from mmda.errors import DivergedError, MmdaError
from mmda.ops.native import can_capture
from mmda.structures import Batch, Phase, Trainable, Views

_FILES_NAMED = 8


class Report(NamedTuple):
    """An iteration's scalars, on their way to the host."""

    iteration: int
    files: list[str]
    keys: list[str]
    values: Tensor  # one per key, then the updater's two flags
    arrived: torch.cuda.Event | None

    def read(self) -> tuple[dict[str, float], bool]:
        """Wait for the scalars, and whether any rank wishes to stop. Raises if the run has diverged."""
        if self.arrived is not None:
            self.arrived.synchronize()
        *values, failed, stop = self.values.tolist()
        if failed:
            pairs = zip(self.keys, values, strict=True)
            broken = {k: v for k, v in pairs if not math.isfinite(v) and ('loss' in k or 'grad_norm' in k)}
            more = len(self.files) - _FILES_NAMED
            files = ', '.join(self.files[:_FILES_NAMED]) + (f' and {more} more' if more > 0 else '')
            raise DivergedError(
                f'Training diverged at iteration {self.iteration + 1}: {", ".join(broken)} not finite, on '
                f'{files}. The weights were not changed by it. Lower the learning rate.'
            )
        return dict(zip(self.keys, values, strict=True)), bool(stop)


def _mean_over_ranks(values: Tensor) -> Tensor:
    if dist.is_initialized():
        try:
            dist.all_reduce(values.div_(dist.get_world_size()))
        except RuntimeError as error:
            raise MmdaError('Another process of this run has ended. Start again with --resume.') from error
    return values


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
        self.graphs = Graphs(state=model.buffers) if cuda_graphs and can_capture(self.device) else None
        self.max_norm = (optim_wrapper.clip_grad_kwargs or {}).get('max_norm')
        self._flags = torch.zeros(2, device=self.device)
        # Once ``failed`` is set it stays set, so no step is taken between a bad one and the host's hearing of
        # it. ``stop`` is set by any one rank, and reaches all of them in the same report.
        self.failed, self.stop = self._flags
        self._generators = [torch.default_generator]
        if self.device.type == 'cuda':
            self._generators.append(torch.cuda.default_generators[self.device.index])
        self._statistics = model.running_statistics() if dist.is_initialized() else []
        self._phases: dict[Phase, Gradients] = {}
        self._installed: Gradients | None = None

    def __call__(self, batches: Sequence[Batch], iteration: int) -> Report:
        """Each phase takes one step on the mean gradient of ``batches``, over all ranks."""
        views = tree_map_only(
            Tensor, lambda t: t.to(self.device, non_blocking=True), [b.views for b in batches]
        )
        plan, keys, values = self.model.plan(iteration), [], []
        for position, phase in enumerate(plan):
            if phase not in self._phases:
                self._phases[phase] = Gradients(self.model, phase)
            gradients = self._phases[phase]
            self._accumulate(gradients, views, [batch.seed + position for batch in batches])
            norm = self._step(gradients)
            prefix = f'{phase.name}.' if len(plan) > 1 else ''
            keys += [prefix + key for key in (*gradients.keys, 'grad_norm')]
            values.append(torch.cat([gradients.scalars, norm[None]]))
        flags = self._share_state()
        report = torch.cat([*values, flags]).to('cpu', non_blocking=True)
        arrived = torch.cuda.current_stream().record_event() if self.device.type == 'cuda' else None
        return Report(iteration, [file for batch in batches for file in batch.files], keys, report, arrived)

    def _seed(self, seed: int) -> None:
        """Draws depend on the batch alone, not on the rank that gets it or on what ran before."""
        for generator in self._generators:
            generator.manual_seed(seed)

    def _accumulate(self, gradients: Gradients, views: Sequence[Views], seeds: Sequence[int]) -> None:
        total = None
        for own, seed in zip(views, seeds, strict=True):
            self._seed(seed)
            if self.graphs:
                self.graphs.run(gradients, own)
            else:
                gradients(own)
            if len(views) > 1:
                total = gradients.flat.clone() if total is None else total.add_(gradients.flat)
        if total is not None:
            torch.div(total, len(views), out=gradients.flat)

    def _step(self, gradients: Gradients) -> Tensor:
        _mean_over_ranks(gradients.flat)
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

    def _share_state(self) -> Tensor:
        """Average batch norm's statistics over the ranks. Returns the flags, each set if any rank's is."""
        parts = [self._flags, *self._statistics]
        flags, *means = _mean_over_ranks(torch.cat(parts)).split([len(part) for part in parts])
        if means:
            torch._foreach_copy_(self._statistics, means)
        return flags
