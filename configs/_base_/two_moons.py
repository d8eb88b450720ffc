_base_ = ['runtime.py']

model = dict(
    type='Labeller',
    task='points',
    precision='fp32',
    mean=[0.0],
    std=[1.0],
    backbone=dict(type='Layers', layers=[('fc', 2, 15), ('fc', 15, 15)]),
    head=dict(layers=[('fc', 15, 15)], width=15, num_classes=None),
    methods=dict(labels=dict(type='LabelLoss')),
)
data = dict(
    task='points',
    protocol='two_moons',
    source=dict(path='moons', format='moons'),
    target=dict(path='moons', format='moons', rotation=30),
    val=dict(path='moons', format='moons', rotation=30),
    metric='accuracy',
)
train_dataloader = dict(batch_size=200, num_workers=0, flip=0)
train_cfg = dict(type='AdaptLoop', max_iters=300, val_interval=30)
optim_wrapper = dict(type='OptimWrapper', optimizer=dict(type='Adam', lr=1e-2))
