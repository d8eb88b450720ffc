# The MCD paper's optimiser for digits and signs. The batch size is per domain and process.
train_dataloader = dict(batch_size=128, num_workers=0, flip=0)
train_cfg = dict(type='AdaptLoop', max_iters=20000, val_interval=2000)
optim_wrapper = dict(type='OptimWrapper', optimizer=dict(type='Adam', lr=2e-4, weight_decay=5e-4))
auto_scale_lr = dict(enable=False, base_batch_size=128)
