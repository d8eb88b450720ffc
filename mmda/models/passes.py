"""One network on one view, computed on demand. This is what a method sees of the detector."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial, wraps
from typing import Any, TypeVar

import torch
from torch import Tensor

from mmda.models.resnet import Folder, cast, run_resnet
from mmda.models.roi_head import Rois, detect, roi_levels, run_head
from mmda.models.rpn import Anchors, Rpn, propose, run_rpn, sample_anchors
from mmda.models.targets import Targets, draw_targets
from mmda.ops.boxes import take
from mmda.ops.convolution import conv_relu, fast_convolutions
from mmda.ops.matching import sample
from mmda.ops.native import roi_align
from mmda.ops.pyramid import Pyramid
from mmda.ops.streams import Branches, Fork, fork
from mmda.structures import Boxes, Phase, View, Views

F = TypeVar('F', bound=Callable[..., Any])


@dataclass(frozen=True)
class Matched:
    """The RoIs of the detection loss: proposals sampled against ``truth``."""

    truth: Boxes


@dataclass(frozen=True)
class Random:
    """``count`` proposals per image, drawn uniformly."""

    count: int


@dataclass(frozen=True)
class Top:
    """The ``count`` proposals per image with the highest objectness."""

    count: int


@dataclass(frozen=True)
class Given:
    """These very boxes. They must lie within their images."""

    boxes: Boxes


Pick = Matched | Random | Top | Given


def _once(lane: str | None) -> Callable[[F], F]:
    """Remembers a part of a pass. It runs on the pass's ``lane``, unless it reads tensors of the caller's."""

    def decorate(method: F) -> F:
        @wraps(method)
        def remembered(self: 'Pass', *args: Any) -> Any:
            given = (getattr(arg, 'truth', arg) for arg in args)
            apart = lane and all(a is self.view.truth or isinstance(a, int | Random | Top) for a in given)
            own = (self._number, lane) if apart else None
            return self._results.once((method, *args), partial(method, self, *args), own)

        return remembered  # type: ignore[return-value]

    return decorate


class Pass:
    """Each part is computed on first use, once, and shared by every method that asks for it."""

    def __init__(
        self, net: Any, view: View, fold: Folder | None = None, start: Fork = None, number: int = 0
    ) -> None:
        self.net, self.view, self._fold = net, view, fold or Folder()
        self._results, self._number = Branches(start), number

    @_once('trunk')
    def stages(self) -> list[Tensor]:
        """The backbone's maps [B, C, H, W], from c2 (stride 4) on."""
        return run_resnet(self.net.backbone, cast(self.net.normalise(self.view)), self._fold)

    @_once('trunk')
    def maps(self) -> list[Tensor]:
        """The maps [B, C, H, W] that the heads read, finest first: the neck's, or else c4 alone."""
        maps = [self.stages()[index] for index in self.net.backbone.out_indices]
        if not self.net.with_neck:
            return maps
        with fast_convolutions(maps[0]):
            levels = self.net.neck(maps)
        return [cast(level) for level in levels]

    @_once('trunk')
    def pyramid(self) -> Pyramid:
        """:meth:`maps` as one table of N cells."""
        return Pyramid.of(self.maps(), [stride for stride, _ in self.net.rpn_head.prior_generator.strides])

    @_once('side')
    def on_image(self, divisor: int = 1) -> Tensor:
        """[B, N]: the cells that are not padding, for image sizes rounded up to a multiple of ``divisor``."""
        far = (self.view.sizes.flip(-1) / divisor).ceil() * divisor
        return (torch.cat(self.pyramid().corners()) < far[:, None]).all(-1)

    @_once('side')
    def on_stage(self, index: int) -> Tensor:
        """[B, H, W]: the cells of ``stages()[index]`` that are not padding."""
        stride = 4 * math.prod(self.net.backbone.strides[: index + 1])
        stage = self.stages()[index]
        (corners,) = Pyramid.of([stage], [stride]).corners()
        return (corners < self.view.sizes.flip(-1)[:, None]).all(-1).view(-1, *stage.shape[2:])

    @_once('trunk')
    def rpn_hidden(self) -> list[Tensor]:
        """Per level, the RPN's hidden map [B, C, H, W], without gradient."""
        maps, conv = self.maps(), self.net.rpn_head.rpn_conv
        with torch.no_grad():
            weight, bias = cast(conv.weight), cast(conv.bias)
            return [conv_relu(level, weight, bias, conv) for level in maps]

    @_once('trunk')
    def rpn(self) -> Rpn:
        """The RPN's outputs on every cell, without gradient."""
        return run_rpn(self.net.rpn_head, self.rpn_hidden(), self.pyramid(), self.net.base_anchors)

    @_once('trunk')
    def proposals(self) -> Boxes:
        """The RPN's boxes after NMS, under the training or test settings as the network's mode says."""
        cfg = self.net.train_cfg.rpn_proposal if self.net.training else self.net.test_cfg.rpn
        return propose(self.net.rpn_head, self.rpn(), self.pyramid().counts, self.view.sizes, cfg)

    @_once('side')
    def anchors(self, truth: Boxes) -> Anchors:
        """The anchors of the RPN's loss, sampled against ``truth``."""
        net = self.net
        on_image = self.on_image(net.data_preprocessor.pad_size_divisor)
        return sample_anchors(
            net.rpn_head, self.rpn(), self.pyramid(), on_image, self.view.sizes, truth, net.train_cfg.rpn
        )

    @_once('trunk')
    def _head(self, pick: Pick) -> Rois:
        targets = None
        match pick:
            case Matched(truth):
                boxes, targets = self._match(truth)
            case Random(count):
                proposals = self.proposals()
                index, _ = sample(torch.zeros_like(proposals.valid), proposals.valid, count, 0)
                boxes = Boxes(*(take(field, index) for field in proposals))
            case Top(count):
                boxes = Boxes(*(field[:, :count] for field in self.proposals()))
            case Given(given):
                boxes = given
        return run_head(self.net.roi_head, self.pyramid(), boxes, targets, self._fold)

    @_once(None)
    def rois(self, pick: Pick) -> Rois:
        """The box head on the picked boxes."""
        rois = self._head(pick)
        for method in self.net.methods.values():
            rois = method.adjust(self, rois)
        return rois

    @_once(None)
    def detections(self) -> Boxes:
        """The final boxes, by falling score."""
        return detect(
            self.net.roi_head, self.rois(Given(self.proposals())), self.view.sizes, self.net.test_cfg.rcnn
        )

    @_once(None)
    def once(self, function: Callable[['Pass'], Any]) -> Any:
        """``function(self)``, for a method's own results that several of its parts need."""
        return function(self)

    def pooled(self, boxes: Boxes, size: int) -> Tensor:
        """The maps pooled to ``size`` x ``size`` bins in each box, flattened to [B, R, size * size * C]."""
        bins = roi_align(self.pyramid(), boxes.xyxy, roi_levels(self.net.roi_head, boxes.xyxy), size)
        return bins.permute(0, 2, 3, 1).reshape(*boxes.valid.shape, -1)

    def box_means(self, values: Tensor, boxes: Boxes) -> Tensor:
        """The mean [B, R] of per-cell ``values`` [B, N] inside each box, on the box's own level."""
        pyramid = self.pyramid()._replace(cells=values[..., None])
        level = roi_levels(self.net.roi_head, boxes.xyxy)
        return roi_align(pyramid, boxes.xyxy, level, size=1).view_as(boxes.valid)

    @property
    def truth(self) -> Boxes:
        """The view's true boxes. A target view has none, unless a method is an oracle."""
        assert self.view.truth is not None, 'the target has no labels'
        return self.view.truth

    def _match(self, truth: Boxes) -> tuple[Boxes, Targets]:
        cfg, box_head = self.net.train_cfg.rcnn, self.net.roi_head.bbox_head
        pool = self.proposals()
        if cfg.sampler.add_gt_as_proposals:
            pool = Boxes(*(torch.cat(pair, 1) for pair in zip(truth, pool, strict=True)))
        xyxy, targets = draw_targets(
            pool.xyxy, pool.valid, truth, cfg, box_head.bbox_coder.stds, box_head.num_classes
        )
        return Boxes(xyxy, targets.labels, take(pool.scores, targets.index), targets.valid), targets


class Step:
    """One phase on one batch. It owns the passes, so a pass that no method asks for never runs."""

    def __init__(self, net: Any, views: Views, phase: Phase) -> None:
        self.net, self.views, self.phase = net, views, phase
        self._forks = fork() is not None and not net.moves_statistics()  # two passes must not write to those
        self._start = self._fork()
        self._fold = Folder(self._start)
        self._passes: dict[Hashable, Pass] = {}

    def _fork(self) -> Fork:
        return fork() if self._forks else None

    def _pass(self, key: Hashable, net: Any, view: View, start: Fork) -> Pass:
        if key not in self._passes:
            self._passes[key] = Pass(
                self.net if net is None else net, view, self._fold, start, len(self._passes)
            )
        return self._passes[key]

    def run(self, view: str, net: Any = None) -> Pass:
        """The pass of ``net`` (by default the detector in training) over the view of that name."""
        return self._pass((view, net), net, self.views[view], self._start)

    def over(self, view: View, net: Any = None) -> Pass:
        """A new pass over a view that the caller has just made, and that no other method shares."""
        return self._pass(object(), net, view, self._fork())
