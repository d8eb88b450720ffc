_base_ = '../_base_/synsigns_to_gtsrb.py'
