_base_ = '../_base_/voc_to_clipart_fpn.py'

model = dict(methods=dict(art=dict(type='CFAAttention'), psa=dict(type='CFAPrototypes', start=50000)))
