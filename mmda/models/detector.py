"""Faster R-CNN with training methods as plug-ins."""

import copy
from collections.abc import Mapping
from typing import Any

import torch
from mmdet.models import FasterRCNN
from mmdet.registry import MODELS
from mmengine import ConfigDict
from torch import Tensor, nn

from mmda.errors import InputError
from mmda.hardware import Precision, compute_dtype
from mmda.models.method import Method
from mmda.models.passes import Pass, Step
from mmda.models.resnet import Folder
from mmda.models.support import check_supported
from mmda.records import Detections
from mmda.structures import Phase, Sample, View, Views
from mmda.weights import load_strictly, read_weights


def _take_pretrained(part: dict[str, Any] | None) -> str | None:
    """Remove a ``Pretrained`` init from a module's config, since MMEngine's only warns when it fails."""
    if part is None or not isinstance(part.get('init_cfg'), dict) or part['init_cfg']['type'] != 'Pretrained':
        return None
    return part.pop('init_cfg')['checkpoint']


@MODELS.register_module()
class DAFasterRCNN(FasterRCNN):
    """MMDetection's Faster R-CNN, under the same parameter names, trained by a sum of methods.

    Args:
        methods: Method configs by name. The name keys its logs and weights; ``None`` switches one off.
        precision: Of convolutions and matrix products in training. Boxes and losses are always float32.
        test_precision: The same for prediction.
        **stock: The arguments of ``FasterRCNN``. A C4 head gets its weights from the backbone's file.
    """

    def __init__(
        self,
        methods: Mapping[str, dict[str, Any] | None] | None = None,
        precision: Precision = 'auto',
        test_precision: Precision = 'fp32',
        **stock: Any,
    ) -> None:
        parts = ConfigDict(copy.deepcopy(stock))
        backbone_file = _take_pretrained(parts['backbone'])
        res5_file = _take_pretrained(parts['roi_head'].get('shared_head')) or backbone_file
        super().__init__(**parts)
        check_supported(self)
        self.stock_config = parts.to_dict()
        self.pretrained = {'backbone': backbone_file}
        if self.with_shared_head:
            self.pretrained['roi_head.shared_head'] = res5_file
        self.precision, self.test_precision = precision, test_precision
        self.register_buffer('base_anchors', torch.stack(self.rpn_head.prior_generator.base_anchors), False)
        self.methods: Any = nn.ModuleDict()
        with torch.random.fork_rng(devices=[]):  # so that one seed gives one detector, whatever the methods
            for name, cfg in (methods or {}).items():
                if cfg is not None:
                    self._add_method(name, MODELS.build(cfg))
        self.predicting_methods = {
            name: ConfigDict(cfg).to_dict()
            for name, cfg in (methods or {}).items()
            if cfg and self.methods[name].predicts
        }
        self.to(memory_format=torch.channels_last)

    def _add_method(self, name: str, method: Method) -> None:
        if method.phases() and any(other.phases() for other in self.methods.values()):
            raise InputError(f'model.methods.{name} is the second method with phases of its own; keep one.')
        method.setup(self)
        self.methods[name] = method

    def init_weights(self) -> None:
        """Stock initialisation, then the pretrained parts. A tensor that does not load is an error."""
        if self.is_init:
            return
        super().init_weights()
        for part, file in self.pretrained.items():
            if file is not None:
                load_strictly(self.get_submodule(part), read_weights(file)['state_dict'], file)

    @property
    def map_channels(self) -> int:
        """The width of the maps that the heads read."""
        return self.rpn_head.in_channels

    @property
    def vector_channels(self) -> int:
        """The width of an RoI's vector, the classifier's input."""
        return self.roi_head.bbox_head.fc_cls.in_features

    @property
    def class_count(self) -> int:
        """The number of classes, without background."""
        return self.roi_head.bbox_head.num_classes

    def stage_channels(self, index: int) -> int:
        """The width of the backbone's stage ``index``, where 0 is c2."""
        return self.backbone.base_channels * 2**index * self.backbone.block.expansion

    def keeps(self, key: str) -> bool:
        """Whether prediction needs the tensor of that name."""
        return not key.startswith('methods.') or key.split('.')[1] in self.predicting_methods

    def normalise(self, view: View) -> Tensor:
        """The backbone's input [B, 3, H, W], channels-last, with the padding at zero as in MMDetection."""
        stock = self.data_preprocessor
        images = view.images if stock._channel_conversion else view.images.flip(-1)  # stock input is BGR
        _, height, width, _ = images.shape
        rows, columns = (
            torch.arange(length, device=images.device) < view.sizes[:, axis, None]
            for axis, length in enumerate((height, width))
        )
        # Whole rows at a time: broadcasting over three channels does not vectorise.
        mean, std = (values.flatten().repeat(width) for values in (stock.mean, stock.std))
        scale = (columns[:, :, None] / std.view(-1, 3)).view(len(images), 1, -1)
        x = (images.flatten(2) - mean).mul_(scale).mul_(rows[..., None].float())
        return x.view(images.shape).permute(0, 3, 1, 2)

    def _autocast(self, precision: Precision) -> torch.autocast:
        device = self.base_anchors.device
        bf16 = compute_dtype(precision, device) == torch.bfloat16
        kind = 'cuda' if device.type == 'cuda' else 'cpu'
        return torch.autocast(kind, torch.bfloat16, enabled=bf16, cache_enabled=False)

    # The Trainable protocol.

    def views(self, views: Views) -> Views:
        """The loader's views and those that the methods derive from them."""
        for method in self.methods.values():
            views = views | method.views(views)
        return views

    def plan(self, iteration: int) -> tuple[Phase, ...]:
        """One phase with every active method, unless one of them has phases of its own."""
        active = {name: method for name, method in self.methods.items() if iteration >= method.start}
        own = next(filter(None, (method.phases() for method in active.values())), None)
        return own or (Phase('train', tuple(active)),)

    def trained_by(self, phase: Phase) -> list[nn.Parameter]:
        """The unfrozen parameters that ``phase`` names."""
        return [p for name, p in self.named_parameters() if p.requires_grad and name.startswith(phase.trains)]

    def losses(self, views: Views, phase: Phase) -> dict[str, Tensor]:
        """Each method's scalars as ``<method>.<key>``, and the sum of their losses as ``loss``."""
        step = Step(self, views, phase)
        with self._autocast(self.precision):
            results = {name: self.methods[name].loss(step) for name in phase.methods}
        terms = [(name, key, value) for name, result in results.items() for key, value in result.items()]
        total = torch.stack([value.float() for _, key, value in terms if key.startswith('loss')]).sum()
        return {'loss': total} | {f'{name}.{key}': value for name, key, value in terms}

    def update(self, done: int, total: int) -> None:
        """Let each method move its state on."""
        for method in self.methods.values():
            method.update(self, done, total)

    # Prediction.

    def deploy(self) -> 'DAFasterRCNN':
        """The network to score and save: this one, unless a method keeps a better one."""
        net = self
        for method in self.methods.values():
            net = method.deploy(net)
        return net

    @torch.no_grad()
    def val_step(self, sample: Sample) -> list[Detections]:
        """The detections on one image, in pixels of the image before resizing."""
        device = self.base_anchors.device
        view = View(sample.view.images.to(device), sample.view.sizes.to(device), None)
        with self._autocast(self.test_precision):
            found = Pass(self.deploy(), view, Folder()).detections()
        xyxy, labels, scores, valid = (field[0].cpu() for field in found)
        size = torch.tensor(sample.size).flip(0).repeat(2)
        xyxy = (xyxy * size / sample.view.sizes[0].flip(0).repeat(2)).minimum(size)
        columns = torch.full_like(labels, sample.number), xyxy, labels, scores
        return [Detections(*(column[valid].numpy() for column in columns))]

    test_step = val_step
