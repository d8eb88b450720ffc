# Row 1 of the UaDAN paper's Table VI.
_base_ = '../city_to_vistas.py'

model = dict(methods=dict(uadan=None))
