# The UaDAN paper's schedule, as its released code runs it. The batch size is per domain and process.
train_dataloader = dict(batch_size=1, num_workers=4, flip=0.5, cache_gb=50)
train_cfg = dict(type='AdaptLoop', max_iters=70000)
optim_wrapper = dict(
    type='OptimWrapper',
    optimizer=dict(type='SGD', lr=0.001, momentum=0.9, weight_decay=5e-4),
    paramwise_cfg=dict(bias_lr_mult=2.0, bias_decay_mult=0.0),
)
param_scheduler = [
    dict(type='LinearLR', start_factor=1 / 3, by_epoch=False, end=500),
    dict(type='MultiStepLR', milestones=[50000], gamma=0.1, by_epoch=False),
]
auto_scale_lr = dict(enable=False, base_batch_size=1)
