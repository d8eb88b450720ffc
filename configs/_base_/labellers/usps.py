# The MCD paper's network for MNIST and USPS, at 28x28.
model = dict(
    type='Labeller',
    task='classification',
    mean=[127.5],
    std=[127.5],
    backbone=dict(
        type='Layers',
        layers=[('grey',), ('conv', 1, 32, 5), ('pool', 2), ('conv', 32, 48, 5), ('pool', 2), ('flatten',)],
    ),
    head=dict(
        layers=[('dropout', 0.5), ('fc', 768, 100), ('dropout', 0.5), ('fc', 100, 100), ('dropout', 0.5)],
        width=100,
        num_classes=None,
    ),
    methods=dict(labels=dict(type='LabelLoss')),
)
