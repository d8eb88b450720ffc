_base_ = '../_base_/synthia_to_city.py'
