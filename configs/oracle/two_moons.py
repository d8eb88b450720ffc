_base_ = '../_base_/two_moons.py'

model = dict(methods=dict(labels=dict(type='LabelOracle')))
