_base_ = '../_base_/visda.py'

model = dict(methods=dict(mcd=dict(type='MCD', balance_weight=0.01)))
