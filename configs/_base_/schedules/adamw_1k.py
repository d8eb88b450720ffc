# The batch size is per domain and process.
train_dataloader = dict(batch_size=2, num_workers=0, flip=0.5, cache_gb=0)
train_cfg = dict(type='AdaptLoop', max_iters=1000)
optim_wrapper = dict(type='OptimWrapper', optimizer=dict(type='AdamW', lr=3e-4, weight_decay=1e-4))
param_scheduler = [
    dict(type='LinearLR', start_factor=0.1, by_epoch=False, end=50),
    dict(type='MultiStepLR', milestones=[800], gamma=0.1, by_epoch=False),
]
auto_scale_lr = dict(enable=False, base_batch_size=2)
