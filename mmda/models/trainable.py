"""What every network of mmda is to the engine: a sum of methods."""

from collections.abc import Mapping
from typing import Any, Self

import torch
from mmdet.registry import MODELS
from mmengine import ConfigDict
from torch import Tensor, nn

from mmda.errors import InputError
from mmda.hardware import Precision, compute_dtype
from mmda.structures import Phase, Views
from mmda.weights import load_strictly, read_weights

MethodConfigs = Mapping[str, dict[str, Any] | None] | None


def take_pretrained(part: dict[str, Any] | None) -> str | None:
    """Remove a ``Pretrained`` init from a module's config, since MMEngine's only warns when it fails."""
    if part is None or not isinstance(part.get('init_cfg'), dict) or part['init_cfg']['type'] != 'Pretrained':
        return None
    return part.pop('init_cfg')['checkpoint']


def running_statistics(module: nn.Module) -> list[Tensor]:
    """The means and variances of the batch norms in ``module`` that are not frozen."""
    norms = (m for m in module.modules() if isinstance(m, nn.modules.batchnorm._BatchNorm) and m.training)
    return [buffer for norm in norms for buffer in norm.buffers() if buffer.is_floating_point()]


class MethodSum(nn.Module):
    """Implements ``Trainable``. A subclass builds its layers and then calls :meth:`add_methods`."""

    task: str
    methods: Any  # a ModuleDict of Method
    precision: Precision
    test_precision: Precision
    pretrained: dict[str, str | None]  # the weights file of each part
    stock_config: dict[str, Any]  # the arguments that build the network without its methods

    def add_methods(self, configs: MethodConfigs) -> None:
        """Build each method that is not ``None``, under its name."""
        chosen = {name: cfg for name, cfg in (configs or {}).items() if cfg is not None}
        self.methods = nn.ModuleDict()
        self.predicting_methods: dict[str, Any] = {}
        with torch.random.fork_rng(devices=[]):  # so that one seed gives one network, whatever the methods
            for name, cfg in chosen.items():
                method = MODELS.build(cfg)
                if self.task not in method.tasks:
                    raise InputError(
                        f'model.methods.{name} is a {cfg["type"]}, which is not for {self.task}.'
                    )
                method.name = name
                method.setup(self)
                self.methods[name] = method
        phased = [name for name, method in self.methods.items() if method.phases(tuple(chosen))]
        if len(phased) > 1:
            raise InputError(f'model.methods.{phased[1]} is the second method with phases; keep one.')
        self.predicting_methods = {
            name: ConfigDict(cfg).to_dict() for name, cfg in chosen.items() if self.methods[name].predicts
        }
        for name in self.predicting_methods if self.deploy() is not self else ():
            raise InputError(
                f'model.methods.{name} changes predictions, so it cannot be used with an average or teacher.'
            )
        self.to(memory_format=torch.channels_last)

    def load_pretrained(self) -> None:
        """Fill the pretrained parts. A tensor that does not load is an error."""
        for part, file in self.pretrained.items():
            if file is not None:
                load_strictly(self.get_submodule(part), read_weights(file)['state_dict'], file)

    def step(self, views: Views, phase: Phase) -> Any:
        """What the methods' ``loss`` gets."""
        raise NotImplementedError

    @property
    def device(self) -> torch.device:
        """Where the weights are."""
        return next(self.parameters()).device

    def autocast(self, precision: Precision) -> torch.autocast:
        """The context in which convolutions and matrix products have that precision."""
        bf16 = compute_dtype(precision, self.device) == torch.bfloat16
        kind = 'cuda' if self.device.type == 'cuda' else 'cpu'
        return torch.autocast(kind, torch.bfloat16, enabled=bf16, cache_enabled=False)

    def keeps(self, key: str) -> bool:
        """Whether prediction needs the tensor of that name."""
        return not key.startswith('methods.') or key.split('.')[1] in self.predicting_methods

    def deploy(self) -> Self:
        """The network to score and save: this one, unless a method keeps a better one."""
        net = self
        for method in self.methods.values():
            net = method.deploy(net)
        return net

    def plan(self, iteration: int) -> tuple[Phase, ...]:
        """One phase with every active method, unless one of them has phases of its own."""
        active = tuple(name for name, method in self.methods.items() if iteration >= method.start)
        own = next(filter(None, (self.methods[name].phases(active) for name in active)), None)
        return own or (Phase('train', active),)

    def trained_by(self, phase: Phase) -> list[nn.Parameter]:
        """The unfrozen parameters that ``phase`` names."""
        return [p for name, p in self.named_parameters() if p.requires_grad and name.startswith(phase.trains)]

    def running_statistics(self) -> list[Tensor]:
        """Those of the whole network, with its methods."""
        return running_statistics(self)

    def losses(self, views: Views, phase: Phase) -> dict[str, Tensor]:
        """Each method's scalars as ``<method>.<key>``, and the sum of their losses as ``loss``."""
        for name in phase.methods:
            views = views | self.methods[name].views(views)
        with self.autocast(self.precision):
            step = self.step(views, phase)
            results = {name: self.methods[name].loss(step) for name in phase.methods}
        terms = [(name, key, value) for name, result in results.items() for key, value in result.items()]
        total = torch.stack([value.float() for _, key, value in terms if key.startswith('loss')]).sum()
        return {'loss': total} | {f'{name}.{key}': value for name, key, value in terms}

    def update(self, done: int, total: int) -> None:
        """Let each method move its state on."""
        for method in self.methods.values():
            method.update(self, done, total)
