_base_ = ['detectors/r50_c4.py', 'datasets/voc_to_clipart.py', 'schedules/sgd_70k.py', 'runtime.py']
