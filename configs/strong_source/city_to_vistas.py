_base_ = '../_base_/city_to_vistas.py'

model = dict(methods=dict(strong=dict(type='StrongViews'), average=dict(type='Average')))
