_base_ = '../_base_/preset_fpn.py'

model = dict(methods=dict(sada=dict(type='SADA'), teacher=dict(type='MIC')))
