"""Faster R-CNN with training methods as plug-ins."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models import FasterRCNN
from mmdet.registry import MODELS
from mmengine import ConfigDict
from torch import Tensor

from mmda.hardware import Precision, without_tuning
from mmda.models.passes import Pass, Step
from mmda.models.resnet import Folder
from mmda.models.support import check_supported
from mmda.models.trainable import MethodConfigs, MethodSum, running_statistics, take_pretrained
from mmda.records import Detections
from mmda.structures import Boxes, Phase, Sample, View, Views


@MODELS.register_module()
class DAFasterRCNN(MethodSum, FasterRCNN):
    """MMDetection's Faster R-CNN, under the same parameter names, trained by a sum of methods.

    Args:
        methods: Method configs by name. The name keys its logs and weights; ``None`` switches one off.
        precision: Of convolutions and matrix products in training. Boxes and losses are always float32.
        test_precision: The same for prediction.
        **stock: The arguments of ``FasterRCNN``. A C4 head gets its weights from the backbone's file.
    """

    task = 'detection'
    data_preprocessor: Any
    backbone: Any
    rpn_head: Any
    roi_head: Any

    def __init__(
        self,
        methods: MethodConfigs = None,
        precision: Precision = 'auto',
        test_precision: Precision = 'auto',
        **stock: Any,
    ) -> None:
        parts = ConfigDict(copy.deepcopy(stock))
        backbone_file = take_pretrained(parts['backbone'])
        res5_file = take_pretrained(parts['roi_head'].get('shared_head')) or backbone_file
        super().__init__(**parts)
        check_supported(self)
        self.stock_config = parts.to_dict()
        self.pretrained = {'backbone': backbone_file}
        if self.with_shared_head:
            self.pretrained['roi_head.shared_head'] = res5_file
        self.precision, self.test_precision = precision, test_precision
        self.register_buffer('base_anchors', torch.stack(self.rpn_head.prior_generator.base_anchors), False)
        self.add_methods(methods)

    def init_weights(self) -> None:
        """Stock initialisation, then the pretrained parts."""
        if not self.is_init:
            super().init_weights()
            self.load_pretrained()

    def step(self, views: Views, phase: Phase) -> Step:
        return Step(self, views, phase)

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

    @property
    def mean_colour(self) -> Tensor:
        """The RGB [3, 1, 1] in 0..255 that normalisation turns into 0."""
        stock = self.data_preprocessor
        return stock.mean if stock._channel_conversion else stock.mean.flip(0)

    def stage_channels(self, index: int) -> int:
        """The width of the backbone's stage ``index``, where 0 is c2."""
        return self.backbone.base_channels * 2**index * self.backbone.block.expansion

    def moves_statistics(self) -> bool:
        """Whether a pass updates a batch norm of the detector's own."""
        return any(running_statistics(part) for part in self.children() if part is not self.methods)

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

    @torch.no_grad()
    def detect(self, view: View, fold: Folder | None = None) -> Boxes:
        """The deployed network's boxes on ``view``, in pixels of the resized images."""
        with self.autocast(self.test_precision), without_tuning():
            return Pass(self.deploy(), view, fold).detections()

    def val_step(self, sample: Sample) -> list[Detections]:
        """The detections on one image."""
        view = View(sample.view.images.to(self.device), sample.view.sizes.to(self.device), None)
        return to_detections(self.detect(view), [sample])

    test_step = val_step


def to_detections(found: Boxes, samples: Sequence[Sample]) -> list[Detections]:
    """The boxes ``found`` on each of ``samples``, on the host, in pixels of its image before resizing."""
    results = []
    for sample, xyxy, labels, scores, valid in zip(samples, *(field.cpu() for field in found), strict=True):
        size = torch.tensor(sample.size).flip(0).repeat(2)
        xyxy = (xyxy * size / sample.view.sizes[0].flip(0).repeat(2)).minimum(size)
        columns = torch.full_like(labels, sample.number), xyxy, labels, scores
        results.append(Detections(*(column[valid].numpy() for column in columns)))
    return results
