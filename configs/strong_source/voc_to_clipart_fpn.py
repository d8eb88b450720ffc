_base_ = '../_base_/voc_to_clipart_fpn.py'

model = dict(methods=dict(strong=dict(type='StrongViews'), average=dict(type='Average')))
