# The MCD paper's network for traffic signs, at 40x40.
model = dict(
    type='Labeller',
    task='classification',
    mean=[127.5],
    std=[127.5],
    backbone=dict(
        type='Layers',
        layers=[
            ('conv', 3, 96, 5, 2),
            ('pool', 2),
            ('conv', 96, 144, 3, 1),
            ('pool', 2),
            ('conv', 144, 256, 5, 2),
            ('pool', 2),
            ('flatten',),
        ],
    ),
    head=dict(layers=[('fc', 6400, 512), ('dropout', 0.5)], width=512, num_classes=None),
    methods=dict(labels=dict(type='LabelLoss')),
)
