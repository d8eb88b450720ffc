_base_ = '../_base_/city_to_vistas_fpn.py'
