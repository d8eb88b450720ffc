_base_ = '../_base_/preset_classification_gpu.py'

model = dict(methods=dict(mcd=dict(type='MCD')))
