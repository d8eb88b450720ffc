_base_ = '../_base_/city_to_foggy.py'
