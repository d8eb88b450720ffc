# Row 4 of the UaDAN paper's Table VI. An xi above 1 leaves the gate open.
_base_ = '../city_to_vistas.py'

model = dict(methods=dict(uadan=dict(weighting='none', image_weight=0, xi=2)))
