_base_ = '../_base_/sim10k_to_city.py'

model = dict(
    methods=dict(
        look=dict(type='TargetLook'),
        strong=dict(type='StrongViews'),
        teacher=dict(type='UaDANTeacher', start=21000),
    )
)
