_base_ = '../_base_/sim10k_to_city.py'

model = dict(
    methods=dict(det=dict(type='Oracle'), strong=dict(type='StrongViews'), average=dict(type='Average'))
)
