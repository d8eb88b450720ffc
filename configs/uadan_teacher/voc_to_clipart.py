_base_ = '../_base_/voc_to_clipart.py'

model = dict(
    methods=dict(
        look=dict(type='TargetLook'),
        strong=dict(type='StrongViews'),
        teacher=dict(type='UaDANTeacher', start=21000),
    )
)
