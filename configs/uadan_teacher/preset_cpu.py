_base_ = '../_base_/preset_cpu.py'

model = dict(
    methods=dict(
        colours=dict(type='TargetColours'),
        strong=dict(type='StrongViews'),
        teacher=dict(type='UaDANTeacher', start=300),
    )
)
