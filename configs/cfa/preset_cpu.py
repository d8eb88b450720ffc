# Under this preset's AdamW, reversed gradients are 0.3 times as strong as published. At its usual weight,
# the prototype loss would start with six times the detection loss's gradient.
_base_ = '../_base_/preset_cpu.py'

model = dict(
    methods=dict(
        art=dict(type='CFAAttention', reversal=0.03, hidden=128),
        psa=dict(type='CFAPrototypes', weight=0.001, start=700),
    )
)
