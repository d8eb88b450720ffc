_base_ = '../_base_/city_to_foggy_fpn.py'

model = dict(methods=dict(da_faster=dict(type='DAFaster')))
