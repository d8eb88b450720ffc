_base_ = ['detectors/r50_c4.py', 'datasets/city_to_vistas.py', 'schedules/sgd_70k.py', 'runtime.py']
