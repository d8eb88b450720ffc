_base_ = '../_base_/preset_c4.py'

model = dict(methods=dict(strong=dict(type='StrongCopy'), teacher=dict(type='AdaptiveTeacher', start=14000)))
