_base_ = '../_base_/preset_c4.py'

model = dict(methods=dict(sada=dict(type='SADA'), teacher=dict(type='MIC')))
