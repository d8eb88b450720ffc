# One column of the UaDAN paper's Table VII.
_base_ = '../city_to_vistas.py'

model = dict(methods=dict(uadan=dict(xi=0.25)))
