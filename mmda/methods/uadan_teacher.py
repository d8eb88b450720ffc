"""EXPERIMENT"""

import math
from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from mmdet.registry import MODELS
from torch import Tensor

from mmda.methods.strong import Look, Range, checked_zoom, moved, planes, showing, zoomed
from mmda.methods.supervised import anchor_errors, detection_losses, roi_errors
from mmda.methods.teacher import Teacher, above, per_image
from mmda.methods.uadan import detection_entropy
from mmda.models.method import Method
from mmda.models.passes import Given, Matched, Step
from mmda.ops import appearance
from mmda.ops.boxes import area, pairwise_iou
from mmda.ops.reductions import masked_mean
from mmda.ops.zoom import Zoom
from mmda.structures import Boxes, View, Views

_BINS = 50
_REFRESH = 10


def stretched(view: View, onto: View) -> Tensor:
    """The images of ``view`` resampled to cover those of ``onto``."""
    images = planes(view)
    rows, columns = (
        (torch.arange(length, device=images.device) + 0.5)
        * (view.sizes / onto.sizes)[:, i, None]
        / images.shape[2 + i]
        for i, length in enumerate(onto.images.shape[1:3])
    )
    grid = torch.stack(torch.broadcast_tensors(2 * columns[:, None] - 1, 2 * rows[..., None] - 1), -1)
    return F.grid_sample(images, grid, padding_mode='border', align_corners=False)


def nested(a, b):
    iou, one, other = pairwise_iou(a, b), area(a)[..., None], area(b)[:, None]
    return iou * (one + other) / (1 + iou) / one.minimum(other).clamp(min=1)


def cover(xyxy, valid, images):
    xs, ys = (torch.arange(n, device=xyxy.device) + 0.5 for n in images.shape[:1:-1])
    columns = ((xs >= xyxy[..., 0, None]) & (xs < xyxy[..., 2, None]) & valid[..., None]).float()
    rows = ((ys >= xyxy[..., 1, None]) & (ys < xyxy[..., 3, None])).float()
    return (rows.mT @ columns).clamp(max=1)[:, None].float()


def pasted(donor: View, onto: View, chance: float) -> View:
    """Boxes of donor, at the same relative place in onto."""
    ratio = (onto.sizes / donor.sizes).flip(-1).repeat(1, 2)[:, None]
    new = donor.truth._replace(xyxy=donor.truth.xyxy * ratio)
    old = onto.truth
    clash = (pairwise_iou(new.xyxy, old.xyxy) * old.valid[:, None]).amax(-1) > 0.05
    new = new._replace(valid=new.valid & ~clash & (torch.rand_like(new.scores) < chance))
    base = planes(onto)
    images = base.lerp(stretched(donor, onto), cover(new.xyxy, new.valid, base))
    return showing(onto._replace(truth=Boxes(*(torch.cat(p, 1) for p in zip(old, new, strict=True)))), images)


@MODELS.register_module()
class TargetLook(Method):
    def __init__(self, chance: float = 0.5, blend: float = 0.0, low: float = 0.0) -> None:
        super().__init__()
        self.chance, self.blend, self.low = chance, blend, low

    def views(self, views: Views) -> Views:
        source, target = views['source'], views['target']
        images = appearance.match_colours(
            planes(source), source.sizes, planes(target), target.sizes, self.chance
        )
        if self.blend:
            images = images.lerp(
                stretched(target, source),
                appearance.toss(images, 0.5) * appearance.uniform(images, 0, self.blend),
            )
        if self.low:
            haze = F.interpolate(
                F.avg_pool2d(stretched(target, source), 16), images.shape[2:], mode='bilinear'
            )
            images = images.lerp(haze, appearance.toss(images, 0.5) * appearance.uniform(images, 0, self.low))
        return {'source': showing(source, images)}

    def loss(self, step: Step) -> dict[str, Tensor]:
        return {}


@MODELS.register_module()
class UaDANTeacher(Teacher):
    def __init__(
        self,
        start: int = 21000,
        weight: float = 1.0,
        zoom: Range = (0.5, 2.0),
        decay: float = 0.9996,
        greed: float = 1.0,
        floor: float = 0.3,
        ceiling: float = 0.8,
        soft: float = 0.5,
        entropy: bool = True,
        regress: float = 1.0,
        ignore: bool = True,
        paste_in: float = 0.0,
        paste_out: float = 0.0,
        look: Any = None,
        keep: float = 0.0,
        nest: float = 0.0, firm: bool = False,
    ) -> None:
        super().__init__(decay, start)
        self.weight, self.zoom, self.look = weight, checked_zoom(zoom), Look(**look or {})
        self.keep, self.nest, self.firm = keep, nest, firm
        self.greed, self.floor, self.ceiling, self.soft, self.entropy = greed, floor, ceiling, soft, entropy
        self.regress, self.ignore, self.paste_in, self.paste_out = regress, ignore, paste_in, paste_out

    def setup(self, net: Any) -> None:
        super().setup(net)
        self.register_buffer('fresh', torch.zeros(net.class_count, _BINS))
        self.register_buffer('anchor', torch.zeros(net.class_count, 1))
        self.register_buffer('seen', torch.zeros(net.class_count, _BINS))
        self.register_buffer('thresholds', torch.full((net.class_count,), self.ceiling))

    def update(self, net: Any, done: int, total: int) -> None:
        super().update(net, done, total)
        if done <= self.start or done % _REFRESH:
            return
        if dist.is_initialized():
            dist.all_reduce(self.fresh)
        turns = (done - self.start) / _REFRESH
        self.seen.lerp_(self.fresh, min(1, max(0.1, 1 / turns)))
        self.fresh.zero_()
        scores = (torch.arange(_BINS, device=self.seen.device) + 0.5) / _BINS
        expected = self.greed * (self.seen * scores).sum(1, keepdim=True)
        if turns <= 5:
            self.anchor.copy_(expected)
        if self.keep:
            expected = expected.maximum(self.keep * self.anchor)
        at_least = self.seen.flip(1).cumsum(1)
        self.thresholds.copy_(((at_least >= expected).sum(1) / _BINS).clamp(self.floor, self.ceiling))

    def loss(self, step: Step) -> dict[str, Tensor]:
        teacher, target = self.teach(step), step.views['target']
        found = teacher.detections()
        if self.nest:
            rival = (nested(found.xyxy, found.xyxy) > self.nest) & (
                found.labels[..., None] == found.labels[:, None]
            )
            found = found._replace(valid=found.valid & ~rival.tril(-1).any(-1))
        bins = found.labels * _BINS + (found.scores * _BINS).long().clamp(0, _BINS - 1)
        self.fresh.view(-1).scatter_add_(0, bins.flatten(), found.valid.flatten().float())
        sure = above(found, self.thresholds[found.labels])
        zoom = Zoom.draw(target.sizes, *self.zoom)
        view = zoomed(target._replace(truth=sure), zoom)
        own = view.truth.valid.shape[1]
        if self.paste_in:
            view = pasted(step.views['source'], view, self.paste_in)
        student = step.over(self.look(view))
        labels = student.truth
        anchors, rois = student.anchors(labels), student.rois(Matched(labels))
        opinion = teacher.rois(Given(rois.boxes._replace(xyxy=zoom.undo(rois.boxes.xyxy)))).logits
        terms = detection_losses(student, labels)

        positive, valid = rois.targets.positive, rois.boxes.valid
        if self.soft:
            shift = F.pad(-self.thresholds.logit(), (0, 1))
            aim = (opinion + shift) / self.soft
            if self.nest:
                part = (
                    (nested(rois.boxes.xyxy, labels.xyxy) > self.nest)
                    & labels.valid[:, None]
                    & (labels.labels[:, None] == aim[..., :-1].argmax(-1)[..., None])
                ).any(-1) & ~positive
                aim = aim - F.pad(20.0 * part[..., None].expand(-1, -1, aim.shape[-1] - 1), (0, 1))
            if self.firm:
                aim = aim.where(~positive[..., None], 20.0 * (rois.boxes.labels[..., None] == torch.arange(aim.shape[-1], device=aim.device)))
            errors = -(aim.softmax(-1) * rois.logits.log_softmax(-1)).sum(-1)
            trust = 1 - detection_entropy(aim) / math.log(aim.shape[-1])
        else:
            errors = roi_errors(rois)
            trust = (1 - detection_entropy(opinion) / math.log(2)).clamp(min=0) * (
                opinion.argmax(-1) == opinion.shape[-1] - 1
            )
            trust = trust.where(~positive, 1.0)
        cls = (
            (errors * trust * valid).sum() / (trust * valid).sum().clamp(min=1)
            if self.entropy
            else masked_mean(errors, valid)
        )

        usable = anchors.targets.valid
        if self.ignore:
            unsure = moved(found, zoom)
            places = student.rpn().anchors.flatten(0, 1)[anchors.targets.index]
            near = (pairwise_iou(places, unsure.xyxy) * (found.valid & ~sure.valid)[:, None]).amax(-1) > 0.3
            usable = usable & (anchors.targets.positive | ~near)
        extra = {}
        if self.paste_out:
            run = step.over(pasted(student.view, step.views['source'], self.paste_out))
            extra['loss_paste'] = sum(detection_losses(run, run.truth).values())
        return extra | {
            'loss_rpn_cls': self.weight * masked_mean(anchor_errors(anchors), usable),
            'loss_cls': self.weight * cls,
            'loss_bbox': self.weight * self.regress * (terms['loss_rpn_bbox'] + terms['loss_bbox']),
            'pseudo_labels': per_image(sure),
            'threshold': self.thresholds.mean(),
            'trust': masked_mean(trust, valid),
        }
