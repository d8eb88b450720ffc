_base_ = '../_base_/sim10k_to_city_fpn.py'

model = dict(methods=dict(strong=dict(type='StrongCopy'), teacher=dict(type='AdaptiveTeacher', start=14000)))
