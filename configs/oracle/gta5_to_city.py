_base_ = '../_base_/gta5_to_city.py'

model = dict(methods=dict(labels=dict(type='LabelOracle')))
