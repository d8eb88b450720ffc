_base_ = ['detectors/r50_fpn.py', 'datasets/voc_to_clipart.py', 'schedules/sgd_70k.py', 'runtime.py']
