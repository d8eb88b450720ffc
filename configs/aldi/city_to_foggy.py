_base_ = '../_base_/city_to_foggy.py'

model = dict(
    methods=dict(
        strong=dict(type='StrongViews', zoom=(0.78, 1.0), hue=0, erase=True),
        teacher=dict(type='ALDI', start=28000),
    )
)
