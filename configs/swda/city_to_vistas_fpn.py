_base_ = '../_base_/city_to_vistas_fpn.py'

model = dict(backbone=dict(frozen_stages=0), methods=dict(swda=dict(type='SWDA')))
