_base_ = '../_base_/sim10k_to_city.py'

model = dict(backbone=dict(frozen_stages=0), methods=dict(swda=dict(type='SWDA', weight=0.1)))
