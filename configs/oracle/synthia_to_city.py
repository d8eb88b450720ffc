_base_ = '../_base_/synthia_to_city.py'

model = dict(methods=dict(labels=dict(type='LabelOracle')))
