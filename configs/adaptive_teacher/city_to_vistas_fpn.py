_base_ = '../_base_/city_to_vistas_fpn.py'

model = dict(methods=dict(strong=dict(type='StrongCopy'), teacher=dict(type='AdaptiveTeacher', start=14000)))
