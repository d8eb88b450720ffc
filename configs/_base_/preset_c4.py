_base_ = ['detectors/r50_c4.py', 'schedules/sgd_70k.py', 'runtime.py']

data = dict(source=None, target=None, val=None, scale=(1200, 600))
