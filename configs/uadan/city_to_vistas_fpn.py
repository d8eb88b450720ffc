_base_ = '../_base_/city_to_vistas_fpn.py'

model = dict(methods=dict(uadan=dict(type='UaDAN', instance_weight=0.5)))
