"""mmda's own method: self-training that trusts each RoI by its entropy, and each class by its scores.

docs/methods/uadan_teacher.md gives the reasons for each part.
"""

import math
from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from mmdet.registry import MODELS
from torch import Tensor, nn

from mmda.errors import InputError
from mmda.methods.strong import Look, Range, StrongViews, checked_zoom, moved, planes, showing, zoomed
from mmda.methods.supervised import anchor_errors, detection_losses
from mmda.methods.teacher import Teacher, above, per_image
from mmda.methods.uadan import detection_entropy
from mmda.models.method import Method
from mmda.models.passes import Given, Matched, Pass, Step
from mmda.ops import appearance
from mmda.ops.boxes import pairwise_iou, pairwise_nesting
from mmda.ops.reductions import masked_mean
from mmda.ops.zoom import Zoom
from mmda.structures import Boxes, Views

_BINS = 50  # of scores from 0 to 1
_TURN = 10  # iterations between two changes of the thresholds
_FIRST_TURNS, _MEMORY = 5, 10  # turns that set the anchor, and that the counts are averaged over
_LIKELY = 0.5  # only the anchor takes a threshold below this score
_BOLDEST = 1.5  # times the objects that the teacher expects, for a faint class
_NEAR = 0.3  # the IoU from which an anchor lies on a detection


@MODELS.register_module()
class TargetLook(Method):
    """Gives source images the look of the target images in their batch. It has no loss.

    Args:
        colours: The chance of taking over a target image's mean and contrast, per channel.
        haze: The most of a blurred target image that is mixed in, for half of the images.
    """

    def __init__(self, colours: float = 0.5, haze: float = 0.8) -> None:
        super().__init__()
        self.colours, self.haze = colours, haze

    def views(self, views: Views) -> Views:
        source, target = views['source'], (planes(views['target']), views['target'].sizes)
        images = appearance.match_colours(planes(source), source.sizes, *target, chance=self.colours)
        return {'source': showing(source, appearance.haze(images, source.sizes, *target, self.haze, 0.5))}

    def loss(self, step: Step) -> dict[str, Tensor]:
        return {}


class Thresholds(nn.Module):
    """Per class, the mean of the teacher's scores, each weighted by itself so that the tail counts little.

    Whatever the student learns raises that mean, so pseudo-labels cannot go on multiplying. If ``anchored``,
    a threshold sinks to pass as many objects as the teacher expected just after burn-in, so that a
    class cannot fade by the teacher's own doubt. A class that was faint then may grow to its source share of
    those objects, since to learn only from its best few would bias it towards them.
    """

    fresh: Tensor  # [C, bins] detections by class and score, in this turn
    counts: Tensor  # the same, averaged over the last turns
    least: Tensor  # [C, 1] the anchor, in detections per turn
    most: Tensor  # [C, 1] what a faint class's anchor may grow to
    source: Tensor  # [C, 1] true source boxes, a running sum
    levels: Tensor  # [C] the thresholds

    def __init__(self, classes: int, limits: Range, anchored: bool) -> None:
        super().__init__()
        self.limits, self.anchored = limits, anchored
        for name, width in (('fresh', _BINS), ('counts', _BINS), ('least', 1), ('most', 1), ('source', 1)):
            self.register_buffer(name, torch.zeros(classes, width))
        self.register_buffer('levels', torch.full((classes,), float(limits[1])))

    def forward(self, found: Boxes, source: Boxes) -> Boxes:
        """Count the detections and the ``source``'s true boxes. Returns the detections that pass."""
        self.source.view(-1).scatter_add_(
            0, (source.labels * source.valid).flatten(), source.valid.flatten().float()
        )
        bins = found.labels * _BINS + (found.scores * _BINS).long().clamp(0, _BINS - 1)
        self.fresh.view(-1).scatter_add_(0, bins.flatten(), found.valid.flatten().float())
        return above(found, self.levels[found.labels])

    def turn(self, number: int) -> None:
        """End a turn, counted from 1."""
        if dist.is_initialized():
            dist.all_reduce(self.fresh)
            dist.all_reduce(self.source.div_(dist.get_world_size()))
        self.counts.lerp_(self.fresh, 1 / min(number, _MEMORY))
        self.fresh.zero_()
        scores = (torch.arange(_BINS, device=self.counts.device) + 0.5) / _BINS
        mass = self.counts * scores
        expected = mass.sum(1, keepdim=True)  # objects, if the teacher is calibrated
        usual = (mass / expected.clamp(min=1e-6) * scores).sum(1)
        if self.anchored and number <= _FIRST_TURNS:
            share = expected.sum() * self.source / self.source.sum().clamp(min=1)
            self.least.copy_(expected)
            self.most.copy_(share * (usual < _LIKELY)[:, None])
        wanted = self.least.maximum(self.most.minimum(_BOLDEST * expected))
        anchor = (self.counts.flip(1).cumsum(1) >= wanted).sum(1) / _BINS
        self.levels.copy_(usual.clamp(min=_LIKELY).minimum(anchor).clamp(*self.limits))


def nested(boxes: Boxes, others: Boxes, share: float) -> Tensor:
    """[B, M, N]: the pairs of one class in which over ``share`` of the smaller box is within the larger."""
    alike = (boxes.labels[..., None] == others.labels[:, None]) & others.valid[:, None]
    return alike & (pairwise_nesting(boxes.xyxy, others.xyxy) > share)


def aims(rois: Boxes, logits: Tensor, truth: Boxes, nesting: float) -> tuple[Tensor, Tensor]:
    """Each RoI's target distribution [B, R, C + 1], and the trust in it [B, R] in 0..1.

    An RoI that was matched with a pseudo-label gets its class, and one that only nests with one gets the
    background. Any other gets the softmax of the teacher's ``logits``, trusted by 1 less its scaled entropy.
    """
    classes = torch.arange(logits.shape[-1], device=logits.device)
    guessed = rois._replace(labels=logits[..., :-1].argmax(-1))
    settled = (rois.labels < len(classes) - 1) | nested(guessed, truth, nesting).any(-1)
    trust = 1 - detection_entropy(logits) / math.log(len(classes))
    hard = (rois.labels[..., None] == classes).float()
    return hard.where(settled[..., None], logits.softmax(-1)), trust.where(~settled, 1.0)


@MODELS.register_module()
class UaDANTeacher(Teacher):
    """The teacher labels the plain target; the student learns from a zoomed, strong view of it.

    Args:
        start: The end of burn-in.
        weight: Of the losses on the target.
        zoom: The least and greatest factor of the student's scale jitter.
        limits: The least and greatest threshold of a class.
        anchored: Whether a class keeps at least the pseudo-labels that it had after burn-in.
        nesting: Of two boxes of a class, the weaker goes if over this share of the smaller is in the other.
        temperature: Below 1, it sharpens the teacher's soft targets.
        uncertainty: Whether RoIs are weighted by their entropy, and the RPN ignores unsure detections.
        decay: Of the teacher's average.
        **look: The fields of :class:`Look`, for the student's view.
    """

    keywords = StrongViews.keywords

    def __init__(
        self,
        start: int = 21000,
        weight: float = 1.0,
        zoom: Range = (0.5, 2.0),
        limits: Range = (0.1, 0.9),
        anchored: bool = True,
        nesting: float = 0.7,
        temperature: float = 0.5,
        uncertainty: bool = True,
        decay: float = 0.9996,
        **look: Any,
    ) -> None:
        super().__init__(decay, start)
        if not (len(limits) == 2 and 0 < limits[0] <= limits[1] < 1 and temperature > 0):
            raise InputError(
                "UaDANTeacher's limits must be two scores between 0 and 1, and its temperature over 0."
            )
        self.weight, self.zoom, self.limits, self.anchored = weight, checked_zoom(zoom), limits, anchored
        self.nesting, self.temperature, self.uncertainty, self.look = (
            nesting,
            temperature,
            uncertainty,
            Look(**look),
        )

    def setup(self, net: Any) -> None:
        super().setup(net)
        self.thresholds = Thresholds(net.class_count, self.limits, self.anchored)

    def update(self, net: Any, done: int, total: int) -> None:
        super().update(net, done, total)
        turn, within = divmod(done - self.start, _TURN)
        if turn > 0 and not within:
            self.thresholds.turn(turn)

    def loss(self, step: Step) -> dict[str, Tensor]:
        teacher, target = self.teach(step), step.views['target']
        found = teacher.detections()  # by falling score
        found = found._replace(valid=found.valid & ~nested(found, found, self.nesting).tril(-1).any(-1))
        sure = self.thresholds(found, step.views['source'].truth)
        zoom = Zoom.draw(target.sizes, *self.zoom)
        student = step.over(self.look(zoomed(target._replace(truth=sure), zoom)))
        unsure = moved(found, zoom)._replace(valid=found.valid & ~sure.valid)

        rois = student.rois(Matched(student.truth))
        opinion = teacher.rois(Given(rois.boxes._replace(xyxy=zoom.undo(rois.boxes.xyxy))))
        # A class that is at its threshold ties with the background.
        level = F.pad(self.thresholds.levels.logit(), (0, 1))
        aim, trust = aims(
            rois.boxes, (opinion.logits - level) / self.temperature, student.truth, self.nesting
        )
        weights = trust * rois.boxes.valid if self.uncertainty else rois.boxes.valid
        cls = (weights * -(aim * rois.logits.log_softmax(-1)).sum(-1)).sum() / weights.sum().clamp(min=1)
        hard = detection_losses(student, student.truth)
        return {
            'loss_rpn_cls': self.weight * self._objectness(student, unsure),
            'loss_cls': self.weight * cls,
            'loss_bbox': self.weight * (hard['loss_rpn_bbox'] + hard['loss_bbox']),
            'pseudo_labels': per_image(sure),
            'threshold': self.thresholds.levels.mean(),
            'trust': masked_mean(trust, rois.boxes.valid),
        }

    def _objectness(self, student: Pass, unsure: Boxes) -> Tensor:
        """The RPN's class loss. An anchor on an ``unsure`` detection is not called background."""
        anchors = student.anchors(student.truth)
        usable = anchors.targets.valid
        if self.uncertainty:
            places = student.rpn().anchors.flatten(0, 1)[anchors.targets.index]
            near = (pairwise_iou(places, unsure.xyxy) * unsure.valid[:, None]).amax(-1) > _NEAR
            usable = usable & (anchors.targets.positive | ~near)
        return masked_mean(anchor_errors(anchors), usable)
