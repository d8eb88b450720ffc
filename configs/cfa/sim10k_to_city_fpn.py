_base_ = '../_base_/sim10k_to_city_fpn.py'

model = dict(methods=dict(art=dict(type='CFAAttention'), psa=dict(type='CFAPrototypes', start=50000)))
