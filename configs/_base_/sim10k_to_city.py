_base_ = ['detectors/r50_c4.py', 'datasets/sim10k_to_city.py', 'schedules/sgd_70k.py', 'runtime.py']
