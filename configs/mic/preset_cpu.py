# Under this preset's AdamW, reversed gradients are 0.3 times as strong as published. Blocks shrink with the
# images.
_base_ = '../_base_/preset_cpu.py'

model = dict(
    methods=dict(
        sada=dict(
            type='SADA', image_reversal=0.0075, instance_reversal=0.03, image_hidden=128, instance_hidden=256
        ),
        teacher=dict(type='MIC', block=8),
    )
)
