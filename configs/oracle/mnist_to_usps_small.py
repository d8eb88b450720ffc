_base_ = '../_base_/mnist_to_usps_small.py'

model = dict(methods=dict(labels=dict(type='LabelOracle')))
