# A dilated ResNet at stride 8, and two linear classifiers on each of its cells.
model = dict(
    type='Labeller',
    task='segmentation',
    backbone=dict(
        type='ResNet',
        depth=50,
        strides=(1, 2, 1, 1),
        dilations=(1, 1, 2, 4),
        norm_eval=False,
        init_cfg=dict(type='Pretrained', checkpoint='hf://timm/resnet50.tv_in1k'),
    ),
    head=dict(layers=[], width=2048, num_classes=None),
    methods=dict(labels=dict(type='LabelLoss')),
)
