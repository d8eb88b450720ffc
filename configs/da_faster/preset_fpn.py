_base_ = '../_base_/preset_fpn.py'

model = dict(methods=dict(da_faster=dict(type='DAFaster')))
