_base_ = '../_base_/voc_to_clipart_fpn.py'

model = dict(
    methods=dict(
        strong=dict(type='StrongCopy'), teacher=dict(type='AdaptiveTeacher', start=42000, weight=0.5)
    )
)
