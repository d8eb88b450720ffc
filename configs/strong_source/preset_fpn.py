_base_ = '../_base_/preset_fpn.py'

model = dict(methods=dict(strong=dict(type='StrongViews'), average=dict(type='Average')))
