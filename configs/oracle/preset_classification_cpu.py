_base_ = '../_base_/preset_classification_cpu.py'

model = dict(methods=dict(labels=dict(type='LabelOracle')))
