_base_ = '../_base_/voc_to_clipart.py'

model = dict(methods=dict(swda=dict(type='SWDA', local=False)))
