_base_ = '../_base_/sim10k_to_city.py'

model = dict(
    methods=dict(
        colours=dict(type='TargetColours'),
        strong=dict(type='StrongViews'),
        teacher=dict(type='UaDANTeacher', start=21000),
    )
)
