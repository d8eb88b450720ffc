_base_ = './two_moons.py'

model = dict(methods=dict(mcd=dict(steps='AC')))
