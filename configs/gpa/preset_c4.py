_base_ = '../_base_/preset_c4.py'

model = dict(methods=dict(gpa=dict(type='GPA')))
