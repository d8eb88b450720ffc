_base_ = '../_base_/city_to_foggy_fpn.py'

model = dict(
    methods=dict(
        look=dict(type='TargetLook'),
        strong=dict(type='StrongViews'),
        teacher=dict(type='UaDANTeacher', start=21000),
    )
)
