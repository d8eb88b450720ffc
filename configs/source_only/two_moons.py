_base_ = '../_base_/two_moons.py'
