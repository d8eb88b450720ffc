# A dilated ResNet with frozen batch norm, at stride 8, and two linear classifiers on each of its cells.
model = dict(
    type='Labeller',
    task='segmentation',
    backbone=dict(
        type='ResNet',
        depth=50,
        strides=(1, 2, 1, 1),
        dilations=(1, 1, 2, 4),
        frozen_stages=1,
        norm_cfg=dict(type='BN', requires_grad=False),
        init_cfg=dict(type='Pretrained', checkpoint='hf://timm/resnet50.tv_in1k'),
    ),
    head=dict(layers=[], width=2048, num_classes=None),
    methods=dict(labels=dict(type='LabelLoss')),
)
