_base_ = '../_base_/preset_classification_cpu.py'

model = dict(methods=dict(mcd=dict(type='MCD', repeats=1)))
