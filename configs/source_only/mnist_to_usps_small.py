_base_ = '../_base_/mnist_to_usps_small.py'
