_base_ = '../_base_/preset_cpu.py'

model = dict(methods=dict(mcd=dict(type='DetectorMCD', target_rois=64, start=300)))
