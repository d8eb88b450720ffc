_base_ = ['detectors/r50_fpn.py', 'datasets/city_to_foggy.py', 'schedules/sgd_70k.py', 'runtime.py']
