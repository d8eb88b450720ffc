_base_ = '../_base_/preset_segmentation_cpu.py'
