# The UaDAN paper's detector, with torchvision's ImageNet weights in place of its Caffe ones.
_base_ = 'mmdet::_base_/models/faster-rcnn_r50-caffe-c4.py'

model = dict(
    type='DAFasterRCNN',
    data_preprocessor=dict(mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375], bgr_to_rgb=True),
    backbone=dict(style='pytorch', init_cfg=dict(checkpoint='hf://timm/resnet50.tv_in1k')),
    rpn_head=dict(loss_bbox=dict(type='SmoothL1Loss', beta=1 / 9)),
    roi_head=dict(
        shared_head=dict(style='pytorch', init_cfg=None),  # filled from the backbone's file
        bbox_head=dict(num_classes=None, loss_bbox=dict(type='SmoothL1Loss', beta=1.0)),
    ),
    train_cfg=dict(rpn=dict(allowed_border=0), rcnn=dict(sampler=dict(num=256))),
    test_cfg=dict(rcnn=dict(nms=dict(iou_threshold=0.3))),
    methods=dict(det=dict(type='Supervised')),
)
