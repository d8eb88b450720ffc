_base_ = '../_base_/city_to_vistas.py'

model = dict(methods=dict(gpa=dict(type='GPA')))
