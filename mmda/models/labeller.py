"""A generator and two classifiers, which label whole inputs or each of their pixels. K classes."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.registry import MODELS
from mmengine import ConfigDict
from torch import Tensor, nn

from mmda.errors import InputError, did_you_mean
from mmda.hardware import Precision
from mmda.models.resnet import Folder, cast, run_resnet
from mmda.models.trainable import MethodConfigs, MethodSum, take_pretrained
from mmda.ops.dropout import Dropout
from mmda.ops.reductions import discrepancy
from mmda.structures import Labels, Phase, Query, Views


class _Grey(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return sum(x.split(1, 1)) / x.shape[1]  # type: ignore[return-value]


def _conv(inputs: int, outputs: int, size: int, padding: int = 0) -> list[nn.Module]:
    return [
        nn.Conv2d(inputs, outputs, size, padding=padding, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(True),
    ]


_LAYERS: dict[str, Callable[..., list[nn.Module]]] = {
    'conv': _conv,
    'fc': lambda inputs, outputs: [nn.Linear(inputs, outputs, False), nn.BatchNorm1d(outputs), nn.ReLU(True)],
    'pool': lambda size, stride=None, padding=0: [nn.MaxPool2d(size, stride, padding)],
    'dropout': lambda chance: [Dropout(chance)],
    'flatten': lambda: [nn.Flatten()],
    'grey': lambda: [_Grey()],
}


@MODELS.register_module()
class Layers(nn.Sequential):
    """A small network as a list, such as ``[('conv', 1, 32, 5), ('pool', 2), ('flatten',)]``.

    ``conv`` (inputs, outputs, size, padding) and ``fc`` (inputs, outputs) include batch norm and ReLU.
    The others are ``pool`` (size, stride, padding), ``dropout``, ``flatten`` and
    ``grey``, the mean over the colours.
    """

    def __init__(self, layers: Sequence[Sequence[Any]]) -> None:
        for kind in {layer[0] for layer in layers} - _LAYERS.keys():
            raise InputError(f'There is no layer {kind!r}. {did_you_mean(str(kind), _LAYERS)}')
        modules = [module for kind, *numbers in layers for module in _LAYERS[kind](*numbers)]
        for at in range(1, len(modules)):  # ReLU commutes with max, and has less to do after it
            if isinstance(modules[at], nn.MaxPool2d) and isinstance(modules[at - 1], nn.ReLU):
                modules[at - 1], modules[at] = modules[at], modules[at - 1]
        super().__init__(*modules)


class _Classifier(nn.Module):
    def __init__(self, layers: Sequence[Sequence[Any]], width: int, num_classes: int) -> None:
        super().__init__()
        self.hidden, self.out = Layers(layers), nn.Linear(width, num_classes)

    def forward(self, features: Tensor) -> Tensor:
        return self.out(self.hidden(features).movedim(1, -1)).movedim(-1, 1).float()


class LabelStep:
    """One phase on one batch. Features and logits are computed on first use, once."""

    def __init__(self, net: 'Labeller', views: Views, phase: Phase) -> None:
        self.net, self.views, self.phase = net, views, phase
        self._fold = Folder()
        self._features: dict[str, Tensor] = {}
        self._logits: dict[str, list[Tensor]] = {}

    def features(self, domain: str) -> Tensor:
        """The generator's output: [B, C], or [B, C, h, w] for segmentation."""
        if domain not in self._features:
            together = list(self.views) if self.net.joint else [domain]
            inputs = torch.cat([self.views[name].inputs for name in together])
            with torch.set_grad_enabled('backbone.'.startswith(self.phase.trains)):
                features = self.net.generate(inputs, self._fold)
            self._features |= zip(together, features.chunk(len(together)), strict=True)
        return self._features[domain]

    def classify(self, features: Tensor, domain: str) -> list[Tensor]:
        """Each classifier's float32 logits on ``features``: [B, K], or [B, K, H, W] like the inputs."""
        return self.net.classify(features, self.views[domain].inputs.shape[1:3])

    def logits(self, domain: str) -> list[Tensor]:
        """:meth:`classify` on the domain's own :meth:`features`."""
        if domain not in self._logits:
            self._logits[domain] = self.classify(self.features(domain), domain)
        return self._logits[domain]


@MODELS.register_module()
class Labeller(MethodSum):
    """The network of classification and segmentation. Its answer is the sum of its classifiers' logits.

    Args:
        task: ``'classification'``, ``'segmentation'`` or ``'points'``.
        backbone: The generator: ``Layers``, or MMDetection's ``ResNet``, which classification averages.
        head: Each classifier: its hidden ``layers``, their last ``width``, and ``num_classes``.
        mean: Of the inputs, per channel.
        std: The same for their deviation.
        joint: Whether both domains pass through the generator as one batch, and so share its statistics.
        methods: Method configs by name.
        precision: Of convolutions and matrix products in training.
        test_precision: The same for prediction.
    """

    mean: Tensor
    std: Tensor
    train_step = None  # MMEngine's runner looks for the name; the loop calls ``losses``

    def __init__(
        self,
        task: str,
        backbone: dict[str, Any],
        head: dict[str, Any],
        mean: Sequence[float] = (123.675, 116.28, 103.53),
        std: Sequence[float] = (58.395, 57.12, 57.375),
        joint: bool = False,
        methods: MethodConfigs = None,
        precision: Precision = 'auto',
        test_precision: Precision = 'fp32',
    ) -> None:
        super().__init__()
        backbone = copy.deepcopy(backbone)
        self.task, self.joint, self.precision, self.test_precision = task, joint, precision, test_precision
        self.pretrained = {'backbone': take_pretrained(backbone)}
        self.stock_config = ConfigDict(task=task, backbone=backbone, head=head, mean=mean, std=std).to_dict()
        self.backbone = MODELS.build(backbone)
        self.classifiers = nn.ModuleList(_Classifier(**head) for _ in range(2))
        for name, values in (('mean', mean), ('std', std)):
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32), False)
        self.add_methods(methods)

    def init_weights(self) -> None:
        """Called by the runner. All but the pretrained parts keep torch's initialisation."""
        self.load_pretrained()

    def step(self, views: Views, phase: Phase) -> LabelStep:
        return LabelStep(self, views, phase)

    def generate(self, inputs: Tensor, fold: Folder) -> Tensor:
        """The features of ``inputs`` [B, H, W, 3] or [B, 2]."""
        # Whole rows at a time: broadcasting over three channels does not vectorise.
        rows = inputs.flatten(-2) if inputs.ndim > 2 else inputs
        mean, std = (values.repeat(rows.shape[-1] // len(values)) for values in (self.mean, self.std))
        x = (rows - mean).div_(std).view(inputs.shape).movedim(-1, 1)
        if isinstance(self.backbone, Layers):
            return self.backbone(x)
        last = run_resnet(self.backbone, cast(x), fold)[-1]
        return last if self.task == 'segmentation' else last.mean((2, 3))

    def classify(self, features: Tensor, size: Sequence[int]) -> list[Tensor]:
        """Each classifier's logits. For segmentation they are enlarged to ``size`` (height, width)."""
        logits = [classifier(features) for classifier in self.classifiers]
        if self.task == 'segmentation':
            return [F.interpolate(own.contiguous(), tuple(size), mode='bilinear') for own in logits]
        return logits

    @torch.no_grad()
    def val_step(self, query: Query) -> list[Labels]:
        """The labels of a batch, or of each pixel of an image at its size before resizing."""
        net = self.deploy()
        with self.autocast(self.test_precision):
            first, second = net.classify(net.generate(query.inputs.to(self.device), Folder()), query.size)
        apart = discrepancy(first, second).mean().item()
        scores, labels = (first + second).div_(2).softmax(1).max(1)
        each = torch.stack([labels, first.max(1).indices, second.max(1).indices])
        return [Labels(query.numbers, each.short().cpu().numpy(), scores.cpu().numpy(), apart)]

    test_step = val_step
