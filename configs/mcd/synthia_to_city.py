_base_ = '../_base_/synthia_to_city.py'

model = dict(methods=dict(mcd=dict(type='MCD')))
