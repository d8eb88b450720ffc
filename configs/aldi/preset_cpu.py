# The masked blocks shrink with the images.
_base_ = '../_base_/preset_cpu.py'

model = dict(
    methods=dict(
        strong=dict(type='StrongViews', zoom=(0.78, 1.0), hue=0, erase=True),
        teacher=dict(type='ALDI', start=400, block=8),
    )
)
