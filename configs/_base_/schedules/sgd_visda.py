# The MCD paper's optimiser for VisDA-2017, which has no momentum in the generator.
train_dataloader = dict(batch_size=32, num_workers=8, flip=0.5)
train_cfg = dict(type='AdaptLoop', max_iters=10000, val_interval=1000)
optim_wrapper = dict(
    type='OptimWrapper',
    optimizer=dict(type='SGD', lr=1e-3, momentum=0.9, weight_decay=5e-4),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(momentum=0.0))),
)
auto_scale_lr = dict(enable=False, base_batch_size=32)
