_base_ = '../_base_/synsigns_to_gtsrb.py'

model = dict(methods=dict(labels=dict(type='LabelOracle')))
