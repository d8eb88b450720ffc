_base_ = ['detectors/r50_c4.py', 'datasets/city_to_foggy.py', 'schedules/sgd_70k.py', 'runtime.py']
