_base_ = '../_base_/voc_to_clipart.py'

model = dict(methods=dict(da_faster=dict(type='DAFaster')))
