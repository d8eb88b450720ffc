_base_ = '../_base_/voc_to_clipart.py'
