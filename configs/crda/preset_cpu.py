# Under this preset's AdamW, reversed gradients are 0.3 times as strong as published.
_base_ = '../_base_/preset_cpu.py'

model = dict(
    backbone=dict(frozen_stages=0),
    methods=dict(
        crda=dict(
            type='CRDA', reversal=0.3, instance_reversal=0.03, hidden=32, instance_hidden=256, target_rois=64
        )
    ),
)
