# The MCD paper's network for SVHN, at 32x32.
model = dict(
    type='Labeller',
    task='classification',
    mean=[127.5],
    std=[127.5],
    backbone=dict(
        type='Layers',
        layers=[
            ('conv', 3, 64, 5, 2),
            ('pool', 3, 2, 1),
            ('conv', 64, 64, 5, 2),
            ('pool', 3, 2, 1),
            ('conv', 64, 128, 5, 2),
            ('flatten',),
            ('fc', 8192, 3072),
            ('dropout', 0.5),
        ],
    ),
    head=dict(layers=[('fc', 3072, 2048)], width=2048, num_classes=None),
    methods=dict(labels=dict(type='LabelLoss')),
)
