_base_ = '../_base_/preset_classification_cpu.py'
