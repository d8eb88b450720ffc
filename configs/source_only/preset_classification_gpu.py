_base_ = '../_base_/preset_classification_gpu.py'
