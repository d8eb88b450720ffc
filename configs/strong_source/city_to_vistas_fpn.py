_base_ = '../_base_/city_to_vistas_fpn.py'

model = dict(methods=dict(strong=dict(type='StrongViews'), average=dict(type='Average')))
