_base_ = '../_base_/visda.py'

model = dict(methods=dict(labels=dict(type='LabelOracle')))
