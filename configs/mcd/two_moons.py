_base_ = '../_base_/two_moons.py'

model = dict(methods=dict(mcd=dict(type='MCD', repeats=1)))
