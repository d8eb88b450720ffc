_base_ = '../_base_/sim10k_to_city_fpn.py'

model = dict(methods=dict(strong=dict(type='StrongViews'), average=dict(type='Average')))
