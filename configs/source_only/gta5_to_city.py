_base_ = '../_base_/gta5_to_city.py'
