_base_ = '../_base_/preset_fpn.py'

model = dict(methods=dict(gpa=dict(type='GPA')))
