"""MCD: Saito et al., "Maximum Classifier Discrepancy for Unsupervised Domain Adaptation", 2018.

The algorithm is written once. Its two forms say only where the pairs of logits come from; the one for a
detector is mmda's own. docs/methods/mcd.md lists the departures from the paper.
"""

from typing import Any, Literal, NamedTuple

import torch
import torch.nn.functional as F
from mmdet.registry import MODELS
from torch import Tensor

from mmda.errors import InputError
from mmda.methods.discriminators import GradientReversal, linear, require_trained_stage
from mmda.models.method import LABELLING, Method
from mmda.models.passes import Matched, Top
from mmda.ops.reductions import discrepancy, masked_mean
from mmda.structures import Phase

Steps = Literal['ABC', 'AC', 'one']


def imbalance(logits: Tensor) -> Tensor:
    """Least when the mean prediction over logits [B, K, ...] gives every class an equal share."""
    return -(logits.softmax(1).transpose(0, 1).flatten(1).mean(1) + 1e-6).log().mean()


class Disagreement(NamedTuple):
    """The two classifiers on the target."""

    discrepancy: Tensor  # the scalar d
    logs: dict[str, Tensor]


class _MCD(Method):
    """Steps A, B and C, or the one step in which a reversed gradient does the work of B and C."""

    supervised: str  # the name of the method that gives the source loss
    generator: tuple[str, ...]  # prefixes of the names of its parameters
    classifiers: tuple[str, ...]

    def __init__(self, steps: Steps, repeats: int, weight: float, start: int) -> None:
        super().__init__()
        if steps not in ('ABC', 'AC', 'one'):
            raise InputError(f"MCD's steps are {steps!r}; they must be 'ABC', 'AC' or 'one'.")
        if not isinstance(repeats, int) or repeats < 1:
            raise InputError(f"MCD's repeats are {repeats!r}; they must be a whole number from 1.")
        self.steps, self.repeats, self.weight, self.start = steps, repeats, weight, start
        self.reverse = GradientReversal(1.0)

    def phases(self, active: tuple[str, ...]) -> tuple[Phase, ...] | None:
        if self.supervised not in active:
            raise InputError(f'MCD needs the source loss, model.methods.{self.supervised}.')
        if self.steps == 'one':
            return None
        a = Phase('A', active)
        b = Phase('B', (self.supervised, self.name), self.classifiers)
        c = Phase('C', (self.name,), self.generator)
        return a, *[b] * ('B' in self.steps), *[c] * self.repeats

    def loss(self, step: Any) -> dict[str, Tensor]:
        """A minimises the source loss L, B minimises L - d, and C minimises d. The one step takes L - d."""
        phase = step.phase.name
        terms = {} if phase == 'C' else self.beside_source_loss(step)
        if phase == 'A':
            return terms
        d, logs = self.disagreement(step, reverse=self.steps == 'one')
        return terms | logs | {'loss_dis': self.weight * (d if phase == 'C' else -d), 'discrepancy': d}

    def beside_source_loss(self, step: Any) -> dict[str, Tensor]:
        """The terms that go wherever the source loss does."""
        raise NotImplementedError

    def disagreement(self, step: Any, reverse: bool) -> Disagreement:
        """With ``reverse``, the generator gets the opposite gradient to the classifiers'."""
        raise NotImplementedError


@MODELS.register_module()
class MCD(_MCD):
    """For classification and segmentation, as in the paper.

    Args:
        steps: ``'ABC'``, ``'AC'`` to leave out step B, or ``'one'``.
        repeats: Of step C, on the same batch.
        weight: Of the discrepancy.
        balance_weight: Of the term that spreads the target's predictions over the classes.
        start: Until this iteration, only the source loss is used.
    """

    tasks = LABELLING
    supervised, generator, classifiers = 'labels', ('backbone.',), ('classifiers.',)

    def __init__(
        self,
        steps: Steps = 'ABC',
        repeats: int = 4,
        weight: float = 1.0,
        balance_weight: float = 0.0,
        start: int = 0,
    ) -> None:
        super().__init__(steps, repeats, weight, start)
        self.balance_weight = balance_weight

    def setup(self, net: Any) -> None:
        if not any(parameter.requires_grad for parameter in net.backbone.parameters()):
            raise InputError('MCD trains the generator, which is frozen. Lower model.backbone.frozen_stages.')

    def beside_source_loss(self, step: Any) -> dict[str, Tensor]:
        if not self.balance_weight:
            return {}
        first, second = step.logits('target')
        return {'loss_balance': self.balance_weight * (imbalance(first) + imbalance(second))}

    def disagreement(self, step: Any, reverse: bool) -> Disagreement:
        if reverse:
            logits = step.classify(self.reverse(step.features('target')), 'target')
        else:
            logits = step.logits('target')
        return Disagreement(discrepancy(*logits).mean(), {})


@MODELS.register_module()
class DetectorMCD(_MCD):
    """For the box head. Its classifiers are W + D and W - D, so their mean is the detector's own, W.

    Args:
        steps: ``'one'``, ``'ABC'`` or ``'AC'``.
        repeats: Of step C.
        weight: Of the discrepancy.
        source_weight: Of the term that turns the detector's class loss into the mean of the pair's.
        target_rois: The best proposals per target image that the discrepancy is measured on.
        start: Until this iteration, only the detection loss is used.
    """

    supervised = 'det'
    generator = 'backbone.', 'neck.', 'roi_head.shared_head.', 'roi_head.bbox_head.shared_fcs.'

    def __init__(
        self,
        steps: Steps = 'one',
        repeats: int = 4,
        weight: float = 0.1,
        source_weight: float = 1.0,
        target_rois: int = 256,
        start: int = 0,
    ) -> None:
        super().__init__(steps, repeats, weight, start)
        self.source_weight, self.target_rois = source_weight, target_rois

    def setup(self, net: Any) -> None:
        require_trained_stage(net, self)
        self.difference = linear(net.vector_channels, net.class_count + 1, 0.01)
        self.classifiers = 'roi_head.bbox_head.fc_cls.', f'methods.{self.name}.'

    def _pair(self, mean: Tensor, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """Both classifiers' logits [B, K, R], from their ``mean`` [B, R, K]."""
        difference = self.difference(vectors).float()
        return (mean + difference).mT, (mean - difference).mT

    def beside_source_loss(self, step: Any) -> dict[str, Tensor]:
        run = step.run('source')
        rois = run.rois(Matched(run.truth))
        first, second, mean = (
            masked_mean(F.cross_entropy(logits, rois.targets.labels, reduction='none'), rois.targets.valid)
            for logits in (*self._pair(rois.logits, rois.vectors), rois.logits.mT)
        )
        scale = self.source_weight * step.net.roi_head.bbox_head.loss_cls.loss_weight
        return {'loss_pair': scale * ((first + second) / 2 - mean)}

    def disagreement(self, step: Any, reverse: bool) -> Disagreement:
        """Each RoI counts by its chance of being an object, or the background would swamp the mean."""
        rois = step.run('target').rois(Top(self.target_rois))
        vectors = self.reverse(rois.vectors) if reverse else rois.vectors
        first, second = self._pair(step.net.roi_head.bbox_head.fc_cls(vectors).float(), vectors)
        with torch.no_grad():
            foreground = (1 - (first.softmax(1) + second.softmax(1))[:, -1] / 2) * rois.boxes.valid
        d = (foreground * discrepancy(first, second)).sum() / foreground.sum().clamp(min=1)
        return Disagreement(d, {'foreground': masked_mean(foreground, rois.boxes.valid)})
