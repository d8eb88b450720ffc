# Row 2 of the UaDAN paper's Table VI.
_base_ = '../city_to_vistas.py'

model = dict(methods=dict(uadan=dict(weighting='none', instance_weight=0)))
