# Under this preset's AdamW, reversed gradients are 0.3 times as strong as published.
_base_ = '../_base_/preset_cpu.py'

model = dict(
    methods=dict(
        art=dict(type='CFAAttention', reversal=0.03, hidden=128), psa=dict(type='CFAPrototypes', start=700)
    )
)
