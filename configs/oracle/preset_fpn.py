_base_ = '../_base_/preset_fpn.py'

model = dict(methods=dict(det=dict(type='Oracle')))
