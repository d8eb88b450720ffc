# The MCD paper's optimiser for segmentation.
train_dataloader = dict(batch_size=1, num_workers=4, flip=0.5)
train_cfg = dict(type='AdaptLoop', max_iters=50000, val_interval=5000)
optim_wrapper = dict(
    type='OptimWrapper', optimizer=dict(type='SGD', lr=1e-3, momentum=0.9, weight_decay=2e-5)
)
auto_scale_lr = dict(enable=False, base_batch_size=1)
