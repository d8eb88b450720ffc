_base_ = '../_base_/city_to_vistas.py'

model = dict(methods=dict(sada=dict(type='SADA'), teacher=dict(type='MIC')))
