_base_ = '../_base_/preset_c4.py'

model = dict(
    methods=dict(
        look=dict(type='TargetLook'),
        strong=dict(type='StrongViews'),
        teacher=dict(type='UaDANTeacher', start=21000),
    )
)
