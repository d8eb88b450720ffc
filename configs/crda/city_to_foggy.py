_base_ = '../_base_/city_to_foggy.py'

model = dict(backbone=dict(frozen_stages=0), methods=dict(crda=dict(type='CRDA')))
