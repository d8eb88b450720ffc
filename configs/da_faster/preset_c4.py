_base_ = '../_base_/preset_c4.py'

model = dict(methods=dict(da_faster=dict(type='DAFaster')))
