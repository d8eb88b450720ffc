_base_ = '../_base_/sim10k_to_city.py'

model = dict(methods=dict(da_faster=dict(type='DAFaster')))
