_base_ = '../_base_/city_to_vistas_fpn.py'

model = dict(methods=dict(sada=dict(type='SADA'), teacher=dict(type='MIC')))
