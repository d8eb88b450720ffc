# The MCD paper's batch and decay, at 2.5 times its learning rate, so that a CPU needs only minutes.
_base_ = './adam_20k.py'

train_cfg = dict(max_iters=4000, val_interval=250)
optim_wrapper = dict(optimizer=dict(lr=5e-4))
param_scheduler = [dict(type='MultiStepLR', milestones=[3200], gamma=0.1, by_epoch=False)]
