_base_ = ['detectors/r18_small.py', 'schedules/adamw_1k.py', 'runtime.py']

data = dict(source=None, target=None, val=None, scale=(352, 224))
