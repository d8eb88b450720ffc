_base_ = '../_base_/mnist_to_usps_full.py'

model = dict(methods=dict(mcd=dict(type='MCD')))
