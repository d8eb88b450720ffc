# Row 6 of the UaDAN paper's Table VI. An xi above 1 leaves the gate open.
_base_ = '../city_to_vistas.py'

model = dict(methods=dict(uadan=dict(xi=2)))
