# The MCD paper's batch and decay, at five times its learning rate, so that a CPU needs only minutes.
_base_ = './adam_20k.py'

train_cfg = dict(max_iters=1500, val_interval=150)
optim_wrapper = dict(optimizer=dict(lr=1e-3))
param_scheduler = [dict(type='MultiStepLR', milestones=[1200], gamma=0.1, by_epoch=False)]
