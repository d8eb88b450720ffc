_base_ = ['detectors/r50_fpn.py', 'datasets/sim10k_to_city.py', 'schedules/sgd_70k.py', 'runtime.py']
