_base_ = '../_base_/preset_fpn.py'
