_base_ = '../_base_/preset_cpu.py'

model = dict(methods=dict(strong=dict(type='StrongViews'), average=dict(type='Average')))
