_base_ = '../_base_/usps_to_mnist_small.py'

model = dict(methods=dict(mcd=dict(type='MCD')))
