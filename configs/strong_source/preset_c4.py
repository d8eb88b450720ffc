_base_ = '../_base_/preset_c4.py'

model = dict(methods=dict(strong=dict(type='StrongViews'), average=dict(type='Average')))
