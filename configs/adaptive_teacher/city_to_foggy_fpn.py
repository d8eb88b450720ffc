_base_ = '../_base_/city_to_foggy_fpn.py'

model = dict(methods=dict(strong=dict(type='StrongCopy'), teacher=dict(type='AdaptiveTeacher', start=14000)))
