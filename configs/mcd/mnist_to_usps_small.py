_base_ = '../_base_/mnist_to_usps_small.py'

model = dict(methods=dict(mcd=dict(type='MCD')))
