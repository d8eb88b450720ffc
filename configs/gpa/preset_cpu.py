_base_ = '../_base_/preset_cpu.py'

model = dict(methods=dict(gpa=dict(type='GPA', target_rois=64, pooled_size=5)))
