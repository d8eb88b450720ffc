_base_ = '../_base_/mnist_to_usps.py'

model = dict(methods=dict(labels=dict(type='LabelOracle')))
