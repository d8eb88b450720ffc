"""Refuses the stock settings that the fixed-shape path does not implement, instead of ignoring them."""

from collections.abc import Iterator
from typing import Any

from mmda.errors import InputError

_ASSIGNER_KEYS = {'type', 'pos_iou_thr', 'neg_iou_thr', 'min_pos_iou', 'match_low_quality', 'ignore_iof_thr'}


def _is(value: Any, *names: str) -> bool:
    return type(value).__name__ in names


def _rules(net: Any) -> Iterator[tuple[bool, str]]:
    backbone, rpn, roi = net.backbone, net.rpn_head, net.roi_head
    yield _is(backbone, 'ResNet', 'ResNeXt'), 'backbone must be a ResNet or ResNeXt'
    for option in ('deep_stem', 'avg_down', 'dcn', 'plugins', 'conv_cfg', 'with_cp'):
        yield not getattr(backbone, option), f'backbone.{option} must be off'
    yield _is(rpn, 'RPNHead') and rpn.num_convs == 1, 'rpn_head must be an RPNHead with one convolution'
    yield _is(rpn.prior_generator, 'AnchorGenerator'), 'rpn_head.anchor_generator must be an AnchorGenerator'
    yield (
        _is(roi, 'StandardRoIHead') and not roi.with_mask,
        'roi_head must be a StandardRoIHead without masks',
    )
    extractor, box = roi.bbox_roi_extractor, roi.bbox_head
    layer = extractor.roi_layers[0]
    yield (
        _is(extractor, 'SingleRoIExtractor')
        and _is(layer, 'RoIAlign')
        and layer.aligned
        and layer.pool_mode == 'avg',
        'roi_head.bbox_roi_extractor must be a SingleRoIExtractor with aligned, averaging RoIAlign',
    )
    yield layer.output_size[0] == layer.output_size[1], 'the RoIAlign output_size must be square'
    yield (
        [(stride, stride) for stride in extractor.featmap_strides]
        == rpn.prior_generator.strides[: extractor.num_inputs],
        "roi_head.bbox_roi_extractor.featmap_strides must be the first of the anchor generator's strides",
    )
    yield (
        not roi.with_shared_head or _is(roi.shared_head, 'ResLayer'),
        'roi_head.shared_head must be a ResLayer',
    )
    yield (
        _is(box, 'BBoxHead', 'Shared2FCBBoxHead'),
        'roi_head.bbox_head must be a BBoxHead or Shared2FCBBoxHead',
    )
    for name, head, sigmoid in (('rpn_head', rpn, True), ('roi_head.bbox_head', box, False)):
        coder, loss = head.bbox_coder, head.loss_cls
        yield (
            _is(coder, 'DeltaXYWHBBoxCoder')
            and not any(coder.means)
            and coder.clip_border
            and not coder.add_ctr_clamp,
            f'{name}.bbox_coder must be a plain DeltaXYWHBBoxCoder with zero means',
        )
        yield (
            _is(loss, 'CrossEntropyLoss') and loss.use_sigmoid == sigmoid and loss.class_weight is None,
            f'{name}.loss_cls must be a CrossEntropyLoss with use_sigmoid={sigmoid} and no class weights',
        )
        yield (
            _is(head.loss_bbox, 'L1Loss', 'SmoothL1Loss') and not head.reg_decoded_bbox,
            f'{name}.loss_bbox must be an L1Loss or SmoothL1Loss on deltas',
        )
    yield not net.data_preprocessor.batch_augments, 'data_preprocessor.batch_augments must be empty'
    yield net.data_preprocessor.pad_value == 0, 'data_preprocessor.pad_value must be 0'
    selections = {'test_cfg.rpn': net.test_cfg.rpn, 'test_cfg.rcnn': net.test_cfg.rcnn}
    if net.train_cfg:
        selections['train_cfg.rpn_proposal'] = net.train_cfg.rpn_proposal
        yield (
            not net.train_cfg.rpn.sampler.add_gt_as_proposals,
            'train_cfg.rpn must not add true boxes as anchors',
        )
        for name in ('rpn', 'rcnn'):
            cfg = net.train_cfg[name]
            assigner, sampler = cfg.assigner, cfg.sampler
            yield (
                assigner.type == 'MaxIoUAssigner'
                and set(assigner) == _ASSIGNER_KEYS
                and assigner.ignore_iof_thr <= 0,
                f'train_cfg.{name}.assigner must be a MaxIoUAssigner with the stock keys and no '
                'ignore_iof_thr',
            )
            yield (
                sampler.type == 'RandomSampler' and sampler.neg_pos_ub < 0 and cfg.pos_weight <= 0,
                f'train_cfg.{name} must use a RandomSampler, without neg_pos_ub or pos_weight',
            )
    for name, cfg in selections.items():
        yield (
            set(cfg.nms) == {'type', 'iou_threshold'} and cfg.nms.type == 'nms',
            f'{name}.nms must be plain NMS',
        )
        yield cfg.max_per_img > 0 and cfg.get('nms_pre', 1) > 0, f'{name} must limit its number of boxes'


def check_supported(net: Any) -> None:
    """Raise on the first setting of a built detector that training or prediction would not honour."""
    for holds, rule in _rules(net):
        if not holds:
            raise InputError(f'DAFasterRCNN does not implement this model: {rule}.')
