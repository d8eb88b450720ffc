# A detector that trains in minutes on a CPU: three stages of ResNet-18 and a two-level pyramid.
_base_ = './r50_fpn.py'

model = dict(
    data_preprocessor=dict(pad_size_divisor=16),
    backbone=dict(
        depth=18,
        num_stages=3,
        strides=(1, 2, 2),
        dilations=(1, 1, 1),
        out_indices=(1, 2),
        init_cfg=dict(checkpoint='hf://timm/resnet18.tv_in1k'),
    ),
    # Group norm keeps reversed gradients from inflating the features under AdamW.
    neck=dict(in_channels=[128, 256], out_channels=96, num_outs=2, norm_cfg=dict(type='GN', num_groups=8)),
    rpn_head=dict(
        in_channels=96,
        feat_channels=96,
        anchor_generator=dict(strides=[8, 16], base_sizes=[10, 50], scales=[1, 1.5, 2.2, 3.3]),
    ),
    roi_head=dict(
        bbox_roi_extractor=dict(roi_layer=dict(output_size=5), out_channels=96, featmap_strides=[8, 16]),
        bbox_head=dict(in_channels=96, roi_feat_size=5, fc_out_channels=256),
    ),
    train_cfg=dict(
        rpn=dict(sampler=dict(num=128)),
        rpn_proposal=dict(nms_pre=500, max_per_img=200),
        rcnn=dict(sampler=dict(num=64)),
    ),
    test_cfg=dict(rpn=dict(nms_pre=600, max_per_img=300)),
)
