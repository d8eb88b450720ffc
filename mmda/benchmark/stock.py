"""The UaDAN training step and prediction, as one would write them on stock MMDetection."""

import copy
import math
from contextlib import AbstractContextManager
from typing import Any, Literal

import torch
from mmcv.ops import roi_align
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import bbox2roi
from mmengine import ConfigDict
from mmengine.optim import build_optim_wrapper
from mmengine.structures import InstanceData
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from mmda.engine.optimiser import build_fused
from mmda.hardware import compute_dtype
from mmda.methods.discriminators import domain_errors
from mmda.methods.uadan import detection_entropy, proposal_entropy
from mmda.structures import Views

Level = Literal['default', 'tuned', 'compiled']


def stock_batch(views: Views) -> dict[str, list[Any]]:
    """The images of all ``views`` as one batch, as MMDetection's loader would deliver them."""
    batch: dict[str, list[Any]] = {'inputs': [], 'data_samples': []}
    for view in views.values():
        for slot, (height, width) in enumerate(view.sizes.int().tolist()):
            size = height, width
            sample = DetDataSample(metainfo={'img_shape': size, 'ori_shape': size, 'scale_factor': (1, 1)})
            if truth := view.truth:
                used = truth.valid[slot]
                sample.gt_instances = InstanceData(
                    bboxes=truth.xyxy[slot, used], labels=truth.labels[slot, used]
                )
            batch['inputs'].append(view.images[slot, :height, :width].flip(-1).permute(2, 0, 1).contiguous())
            batch['data_samples'].append(sample)
    return batch


class _Stock(nn.Module):
    """A stock ``FasterRCNN`` with the weights of ``ours``.

    ``'tuned'`` adds bf16 (where ``ours`` uses it), channels-last, cuDNN autotuning and a fused optimiser.
    ``'compiled'`` also gives ``torch.compile`` the backbone, the neck and res5. The heads read the host.
    """

    def __init__(self, ours: Any, level: Level) -> None:
        super().__init__()
        self.tuned, self.device = level != 'default', ours.device
        self.bf16 = self.tuned and compute_dtype(ours.precision, ours.device) == torch.bfloat16
        net = self.net = MODELS.build(ConfigDict(copy.deepcopy(ours.stock_config), type='FasterRCNN'))
        net.to(self.device)
        net.load_state_dict({k: v for k, v in ours.state_dict().items() if not k.startswith('methods.')})
        if self.tuned:
            nn.Module.to(net, memory_format=torch.channels_last)  # type: ignore[call-overload]
            net.backbone.register_forward_pre_hook(
                lambda _, x: x[0].contiguous(memory_format=torch.channels_last)
            )
            for head in (net.rpn_head, net.roi_head.bbox_head):  # boxes need float32
                head.register_forward_hook(lambda *call: tree_map_only(Tensor, Tensor.float, call[2]))
        if level == 'compiled':
            for part in (
                net.backbone,
                getattr(net, 'neck', None),
                getattr(net.roi_head, 'shared_head', None),
            ):
                if part is not None:
                    part.compile()

    def autocast(self) -> AbstractContextManager[Any]:
        """The precision of this level."""
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16)

    def tuning(self) -> AbstractContextManager[Any]:
        """cuDNN's settings at this level."""
        return torch.backends.cudnn.flags(enabled=True, benchmark=self.tuned)


class StockPredictor(_Stock):
    """The stock ``test_step``, with its results brought to the host."""

    def __init__(self, ours: Any, level: Level) -> None:
        super().__init__(ours, level)
        self.eval()

    @torch.no_grad()
    def forward(self, batch: dict[str, list[Any]]) -> list[InstanceData]:
        with self.tuning(), self.autocast():
            return [sample.pred_instances.cpu() for sample in self.net.test_step(batch)]


class StockStep(_Stock):
    """A training step, with the discriminators of ``ours``. Res5 runs once per RoI."""

    def __init__(self, ours: Any, optim_wrapper: Any, level: Level) -> None:
        super().__init__(ours, level)
        self.method = copy.deepcopy(ours.methods['uadan'])
        self.net.roi_head.bbox_head.fc_cls.register_forward_pre_hook(self._keep_vectors)
        build = build_fused if self.tuned else build_optim_wrapper
        self.optim_wrapper = build(self, copy.deepcopy(optim_wrapper))
        self.train()

    def _keep_vectors(self, _module: nn.Module, inputs: tuple[Tensor]) -> None:
        self.vectors = inputs[0]

    def forward(self, batch: dict[str, list[Any]]) -> dict[str, float]:
        with self.tuning():
            with self.autocast():
                loss, logs = self.net.parse_losses(self.losses(**self.net.data_preprocessor(batch, True)))
            self.optim_wrapper.update_params(loss)
        return {key: value.item() for key, value in logs.items()}

    def losses(self, inputs: Tensor, data_samples: list[Any]) -> dict[str, Any]:
        """Of one batch whose first half is the source."""
        rpn, head, method = self.net.rpn_head, self.net.roi_head, self.method
        metas, half = [sample.metainfo for sample in data_samples], len(data_samples) // 2
        truths = [sample.gt_instances for sample in data_samples[:half]]
        maps = self.net.extract_feat(inputs)
        logits, deltas = rpn(maps)
        objects = [InstanceData(bboxes=truth.bboxes, labels=truth.labels * 0) for truth in truths]
        losses = rpn.loss_by_feat(
            [x[:half] for x in logits], [x[:half] for x in deltas], objects, metas[:half]
        )
        proposals = rpn.predict_by_feat(
            logits, deltas, batch_img_metas=metas, cfg=self.net.train_cfg.rpn_proposal
        )

        sampled = []
        for source, truth in zip(proposals, truths, strict=False):
            source.priors = source.pop('bboxes')
            sampled.append(head.bbox_sampler.sample(head.bbox_assigner.assign(source, truth), source, truth))
        drawn = [
            target.bboxes[torch.randperm(len(target), device=self.device)[: head.bbox_sampler.num]]
            for target in proposals[half:]
        ]
        rois, count = (
            bbox2roi([own.priors for own in sampled] + drawn),
            sum(len(own.priors) for own in sampled),
        )
        found = head._bbox_forward(maps, rois)
        scores, offsets = found['cls_score'], found['bbox_pred']
        losses |= head.bbox_head.loss_and_target(
            scores[:count], offsets[:count], rois[:count], sampled, head.train_cfg
        )['loss_bbox']

        def errors(domain_logits: Tensor, sources: int) -> Tensor:
            return torch.cat(
                [
                    domain_errors(domain_logits[:sources], 'source'),
                    domain_errors(domain_logits[sources:], 'target'),
                ]
            )

        entropies = [proposal_entropy(level.detach().permute(0, 2, 3, 1)) for level in logits]
        peak = torch.stack([entropy.max() for entropy in entropies]).max()
        per_level = [
            (
                (entropy + peak)
                / 2
                * errors(method.image_head(method.reverse(level).permute(0, 2, 3, 1)), half)
            ).mean()
            for level, entropy in zip(maps, entropies, strict=True)
        ]
        weights = (10 * detection_entropy(scores.detach()) / math.log(scores.shape[1])).clamp(max=1)
        weights[:count] = weights[count:].mean()
        extractor = head.bbox_roi_extractor
        levels, under = extractor.map_roi_levels(rois, extractor.num_inputs), torch.zeros_like(weights)
        for level, stride in enumerate(extractor.featmap_strides):
            under[levels == level] = roi_align(
                entropies[level][:, None], rois[levels == level], 1, 1 / stride
            ).flatten()
        instance = (
            (under < method.xi) * weights * errors(method.instance_head(method.reverse(self.vectors)), count)
        ).mean()
        return losses | {'loss_img': torch.stack(per_level).mean(), 'loss_ins': instance}
