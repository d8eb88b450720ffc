"""CFA: Zheng et al., "Cross-domain Object Detection through Coarse-to-Fine Feature Adaptation", 2020.

Its two parts start at different times, so each is a method. No code of the authors' was found, and
docs/methods/cfa.md lists the choices made here.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from mmdet.registry import MODELS
from torch import Tensor, nn

from mmda.errors import InputError
from mmda.methods.discriminators import (
    GradientReversal,
    domain_accuracy,
    domain_errors,
    image_discriminator,
    joint_mean,
    require_trained_stage,
)
from mmda.models.method import Method
from mmda.models.passes import Given, Pass, Step, Top
from mmda.ops.reductions import masked_mean

_C4 = 2  # the stage at stride 16, the stride of the RPN level that gives the attention


def attention(hidden: Tensor, valid: Tensor) -> Tensor:
    """[B, 1, H, W]: the sigmoid of the RPN's mean activation [B, C, H, W], where above its image's mean."""
    strength, valid = hidden.abs().mean(1, keepdim=True, dtype=torch.float32).sigmoid(), valid[:, None]
    return strength * (valid & (strength > masked_mean(strength, valid, (2, 3))[..., None, None]))


def class_means(vectors: Tensor, labels: Tensor, used: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The mean [count, D] of the ``used`` [B, R] ``vectors`` [B, R, D] per label, and which have any."""
    members = (labels.flatten() == torch.arange(count, device=labels.device)[:, None]) & used.flatten()
    sums = vectors.new_zeros(count, vectors.shape[-1], dtype=torch.float32)
    sums = sums.index_add(0, (labels * used).flatten(), (vectors.float() * used[..., None]).flatten(0, 1))
    return sums / members.sum(1, keepdim=True).clamp(min=1), members.any(1)


@MODELS.register_module()
class CFAAttention(Method):
    """ART, the coarse part: adversarial alignment of backbone cells, with more weight where the RPN looks.

    Args:
        weight: Of the loss.
        stages: The backbone's stages to align, where 0 is c2.
        reversal: Strength of the reversed gradient that reaches the detector.
        hidden: Width of each stage's discriminator.
    """

    def __init__(
        self, weight: float = 1.0, stages: Sequence[int] = (1, 2), reversal: float = 0.1, hidden: int = 512
    ) -> None:
        super().__init__()
        self.weight, self.stages, self.hidden = weight, stages, hidden
        self.reverse = GradientReversal(reversal)

    def setup(self, net: Any) -> None:
        for stage in self.stages:
            require_trained_stage(net, self, stage)
        strides = net.rpn_head.prior_generator.strides
        if (16, 16) not in strides:
            raise InputError('CFAAttention needs an RPN level at stride 16.')
        self.level = strides.index((16, 16))
        self.heads = nn.ModuleList(
            image_discriminator(net.stage_channels(s), self.hidden) for s in self.stages
        )

    def loss(self, step: Step) -> dict[str, Tensor]:
        runs = {domain: step.run(domain) for domain in self.domains}
        looks = {d: attention(run.rpn_hidden()[self.level], run.on_stage(_C4)) for d, run in runs.items()}
        results = {}
        for stage, head in zip(self.stages, self.heads, strict=True):
            errors, valid = {}, {d: run.on_stage(stage) for d, run in runs.items()}
            for domain, run in runs.items():
                logits = head(self.reverse(run.stages()[stage]).permute(0, 2, 3, 1))
                weights = 1 + F.interpolate(looks[domain], logits.shape[1:], mode='bilinear')[:, 0]
                errors[domain] = weights * domain_errors(logits, domain)
                results[f'c{stage + 2}_acc_{domain}'] = domain_accuracy(logits, valid[domain], domain)
            results[f'loss_c{stage + 2}'] = self.weight * joint_mean(errors, valid)
        return results


@MODELS.register_module()
class CFAPrototypes(Method):
    """PSA, the fine part: draws each class's running mean RoI vector in the two domains together.

    Args:
        weight: Of the loss.
        start: The first iteration. Before it, the target's pseudo-labels are not worth having.
        threshold: The least probability at which a target RoI counts for its class.
    """

    prototypes: Tensor  # [2, C, D]: source, then target
    seen: Tensor  # [2, C]: 1 once a class has had a member

    def __init__(self, weight: float = 0.01, start: int = 50_000, threshold: float = 0.8) -> None:
        super().__init__()
        self.weight, self.start, self.threshold = weight, start, threshold

    def setup(self, net: Any) -> None:
        require_trained_stage(net, self)
        self.register_buffer('prototypes', torch.zeros(2, net.class_count, net.vector_channels))
        self.register_buffer('seen', torch.zeros(2, net.class_count))

    def _batch_prototypes(self, source: Pass, target: Pass) -> tuple[Tensor, ...]:
        count, truth = source.net.class_count, source.truth
        of_source = class_means(source.rois(Given(truth)).vectors, truth.labels, truth.valid, count)
        rois = target.rois(Top(target.net.train_cfg.rcnn.sampler.num))
        confidence, labels = rois.logits.detach().softmax(-1)[..., :-1].max(-1)
        of_target = class_means(rois.vectors, labels, rois.boxes.valid & (confidence > self.threshold), count)
        return tuple(map(torch.stack, zip(of_source, of_target, strict=True)))

    def loss(self, step: Step) -> dict[str, Tensor]:
        batch, present = self._batch_prototypes(step.run('source'), step.run('target'))
        old, seen = self.prototypes.clone(), self.seen > 0
        similarity = (F.cosine_similarity(batch.detach(), old, -1) + 1) / 2
        share = (similarity.where(seen, 1.0) * present)[..., None]  # a class's first sight sets its prototype
        new = share * batch + (1 - share) * old
        self.prototypes.copy_(new.detach())
        self.seen.copy_(seen | present)
        in_both = (seen | present).all(0)
        return {
            'loss_psa': self.weight * ((new[0] - new[1]).square().sum(-1) * in_both).sum(),
            'classes_aligned': in_both.sum(),
        }

    def update(self, net: Any, done: int, total: int) -> None:
        """Average each prototype over the ranks that have seen its class."""
        if dist.is_initialized() and done > self.start:
            dist.all_reduce(self.prototypes)
            dist.all_reduce(self.seen)
            self.prototypes.div_(self.seen.clamp(min=1)[..., None])
            self.seen.clamp_(max=1)
