_base_ = '../_base_/preset_segmentation_cpu.py'

model = dict(methods=dict(mcd=dict(type='MCD', repeats=1)))
