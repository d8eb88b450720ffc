_base_ = '../_base_/preset_c4.py'
