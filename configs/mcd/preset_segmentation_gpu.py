_base_ = '../_base_/preset_segmentation_gpu.py'

model = dict(methods=dict(mcd=dict(type='MCD')))
