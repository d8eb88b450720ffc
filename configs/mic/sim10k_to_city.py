_base_ = '../_base_/sim10k_to_city.py'

model = dict(methods=dict(sada=dict(type='SADA'), teacher=dict(type='MIC')))
