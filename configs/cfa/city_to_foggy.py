_base_ = '../_base_/city_to_foggy.py'

model = dict(methods=dict(art=dict(type='CFAAttention'), psa=dict(type='CFAPrototypes', start=50000)))
