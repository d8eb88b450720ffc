_base_ = '../_base_/preset_cpu.py'

model = dict(
    methods=dict(strong=dict(type='StrongCopy'), teacher=dict(type='AdaptiveTeacher', start=400, hidden=64))
)
