_base_ = '../_base_/city_to_foggy.py'

model = dict(methods=dict(gpa=dict(type='GPA')))
