# Row 7 of the UaDAN paper's Table VI.
_base_ = '../city_to_vistas.py'

model = dict(methods=dict(uadan=dict(xi=0.5)))
