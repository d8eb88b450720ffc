"""The UaDAN training step as one would write it on stock MMDetection modules and heads."""

import copy
import math
from typing import Any

import torch
from mmcv.ops import roi_align
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import bbox2roi
from mmengine import ConfigDict
from mmengine.optim import build_optim_wrapper
from mmengine.structures import InstanceData
from torch import Tensor, nn

from mmda.engine.optimiser import build_fused
from mmda.methods.discriminators import domain_errors
from mmda.methods.uadan import detection_entropy, proposal_entropy
from mmda.structures import Views


def stock_batch(views: Views) -> dict[str, list[Any]]:
    """A source and a target image, as MMDetection's loader would deliver them."""
    batch: dict[str, list[Any]] = {'inputs': [], 'data_samples': []}
    for view in (views['source'], views['target']):
        height, width = view.sizes[0].int().tolist()
        sample = DetDataSample(metainfo={'img_shape': (height, width)})
        if truth := view.truth:
            sample.gt_instances = InstanceData(
                bboxes=truth.xyxy[truth.valid], labels=truth.labels[truth.valid]
            )
        batch['inputs'].append(view.images[0, :height, :width].flip(-1).permute(2, 0, 1).contiguous())
        batch['data_samples'].append(sample)
    return batch


class StockStep(nn.Module):
    """A stock ``FasterRCNN`` and discriminators with the weights of ``ours``. Res5 runs once per RoI.

    ``tuned`` adds bf16 (where ``ours`` uses it), channels-last, cuDNN autotuning and a fused optimiser.
    """

    def __init__(self, ours: Any, optim_wrapper: Any, tuned: bool, bf16: bool) -> None:
        super().__init__()
        self.tuned, self.bf16, self.device = tuned, tuned and bf16, ours.base_anchors.device
        self.net = MODELS.build(ConfigDict(copy.deepcopy(ours.stock_config), type='FasterRCNN')).to(
            self.device
        )
        self.net.load_state_dict({k: v for k, v in ours.state_dict().items() if not k.startswith('methods.')})
        self.method = copy.deepcopy(ours.methods['uadan'])
        self.net.roi_head.bbox_head.fc_cls.register_forward_pre_hook(self._keep_vectors)
        if tuned:
            self.to(memory_format=torch.channels_last)
        self.optim_wrapper = (build_fused if tuned else build_optim_wrapper)(
            self, copy.deepcopy(optim_wrapper)
        )
        self.train()

    def _keep_vectors(self, _module: nn.Module, inputs: tuple[Tensor]) -> None:
        self.vectors = inputs[0]

    def forward(self, batch: dict[str, list[Any]]) -> dict[str, float]:
        with torch.backends.cudnn.flags(enabled=True, benchmark=self.tuned):
            with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16):
                loss, logs = self.net.parse_losses(self.losses(**self.net.data_preprocessor(batch, True)))
            self.optim_wrapper.update_params(loss)
        return {key: value.item() for key, value in logs.items()}

    def losses(self, inputs: Tensor, data_samples: list[Any]) -> dict[str, Any]:
        """Of one batch whose first image is the source."""
        rpn, head, method = self.net.rpn_head, self.net.roi_head, self.method
        metas, truth = [sample.metainfo for sample in data_samples], data_samples[0].gt_instances
        maps = self.net.extract_feat(
            inputs.contiguous(memory_format=torch.channels_last) if self.tuned else inputs
        )
        logits, deltas = ([level.float() for level in levels] for levels in rpn(maps))
        objects = InstanceData(bboxes=truth.bboxes, labels=truth.labels * 0)
        losses = rpn.loss_by_feat([x[:1] for x in logits], [x[:1] for x in deltas], [objects], metas[:1])
        source, target = rpn.predict_by_feat(
            logits, deltas, batch_img_metas=metas, cfg=self.net.train_cfg.rpn_proposal
        )

        source.priors = source.pop('bboxes')
        sampled = head.bbox_sampler.sample(head.bbox_assigner.assign(source, truth), source, truth)
        drawn = target.bboxes[torch.randperm(len(target), device=self.device)[: head.bbox_sampler.num]]
        rois, count = bbox2roi([sampled.priors, drawn]), len(sampled.priors)
        found = head._bbox_forward(maps, rois)
        scores, offsets = found['cls_score'].float(), found['bbox_pred'].float()
        losses |= head.bbox_head.loss_and_target(
            scores[:count], offsets[:count], rois[:count], [sampled], head.train_cfg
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
                (entropy + peak) / 2 * errors(method.image_head(method.reverse(level).permute(0, 2, 3, 1)), 1)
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
