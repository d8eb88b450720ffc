_base_ = '../_base_/preset_c4.py'

model = dict(backbone=dict(frozen_stages=0), methods=dict(swda=dict(type='SWDA')))
