# The MCD paper's network for VisDA-2017, on ResNet-50.
model = dict(
    type='Labeller',
    task='classification',
    joint=True,
    backbone=dict(
        type='ResNet',
        depth=50,
        norm_eval=False,
        init_cfg=dict(type='Pretrained', checkpoint='hf://timm/resnet50.tv_in1k'),
    ),
    head=dict(
        layers=[('dropout', 0.5), ('fc', 2048, 1000), ('dropout', 0.5), ('fc', 1000, 1000)],
        width=1000,
        num_classes=None,
    ),
    methods=dict(labels=dict(type='LabelLoss')),
)
