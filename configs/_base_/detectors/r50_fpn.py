# MMDetection's Faster R-CNN R50-FPN, with batch norm wholly frozen as in the UaDAN paper.
_base_ = 'mmdet::_base_/models/faster-rcnn_r50_fpn.py'

model = dict(
    type='DAFasterRCNN',
    backbone=dict(norm_cfg=dict(requires_grad=False), init_cfg=dict(checkpoint='hf://timm/resnet50.tv_in1k')),
    roi_head=dict(bbox_head=dict(num_classes=None)),
    methods=dict(det=dict(type='Supervised')),
)
