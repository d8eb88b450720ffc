_base_ = '../_base_/voc_to_clipart.py'

model = dict(methods=dict(sada=dict(type='SADA'), teacher=dict(type='MIC')))
