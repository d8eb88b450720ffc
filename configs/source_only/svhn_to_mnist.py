_base_ = '../_base_/svhn_to_mnist.py'
