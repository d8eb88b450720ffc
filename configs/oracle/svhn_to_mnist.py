_base_ = '../_base_/svhn_to_mnist.py'

model = dict(methods=dict(labels=dict(type='LabelOracle')))
